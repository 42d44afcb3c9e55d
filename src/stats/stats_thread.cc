#include "heatsink/stats/stats_thread.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>
#include <glog/logging.h>
#include <sys/resource.h>

#include "heatsink/net/listener.h"
#include "heatsink/net/socket.h"
#include "heatsink/stats/access.h"

namespace heatsink::stats {
namespace {

constexpr Millis kDrainPeriod{100};
constexpr int kIdleSeconds = 10;
constexpr int kNiceness = 19;  // Where cores are short, an HTTP flood must yield to the reactor.
constexpr ev_ssize_t kMaxRequestBytes = 16384;

void pause_accepting(evconnlistener* listener, void* /*http*/) {
  evconnlistener_disable(listener);
  const timeval pause{0, Micros(net::kAcceptPause).count()};
  event_base_once(
      evconnlistener_get_base(listener), -1, EV_TIMEOUT,
      [](int, short, void* paused) { evconnlistener_enable(static_cast<evconnlistener*>(paused)); },
      listener, &pause);
}

Caller caller_of(evhttp_request* request, const Connections& connections) {
  const evkeyvalq* headers = evhttp_request_get_input_headers(request);
  Caller caller;
  if (const char* host = evhttp_find_header(headers, "Host")) caller.host = host;
  if (const char* given = evhttp_find_header(headers, "Authorization"))
    caller.authorization = given;
  bufferevent* buffers = evhttp_connection_get_bufferevent(evhttp_request_get_connection(request));
  caller.local_address = net::local_name(bufferevent_getfd(buffers));
  caller.is_local = net::peer_of(bufferevent_getfd(buffers)).is_local() &&
                    !connections.relays_another_host(buffers);
  return caller;
}

Response answer(evhttp_request* request, const Caller& caller, const Board& board) {
  const evhttp_uri* uri = evhttp_request_get_evhttp_uri(request);
  const char* given_path = evhttp_uri_get_path(uri);
  const std::string_view path = given_path != nullptr ? given_path : "";
  if (auto refusal = refuse_caller(*board.snapshot().config, caller, path)) return *refusal;
  const evhttp_cmd_type method = evhttp_request_get_command(request);
  if (method != EVHTTP_REQ_GET && method != EVHTTP_REQ_HEAD) {
    return error_response(405, "the routes are read-only; use GET");
  }
  const char* query = evhttp_uri_get_query(uri);
  evkeyvalq pairs{};
  Parameters parameters;
  // A query that isn't all pairs counts as one name, which the route may refuse.
  if (query != nullptr && evhttp_parse_query_str(query, &pairs) != 0) parameters[query] = "";
  for (const evkeyval* pair = pairs.tqh_first; pair != nullptr; pair = pair->next.tqe_next) {
    parameters[pair->key] = pair->value;
  }
  evhttp_clear_headers(&pairs);
  return respond(board, path, parameters, Clock::now());
}

}  // namespace

StatsThread::StatsThread(const config::Config& config, report::Exchange& exchange)
    : exchange_(exchange), http_(evhttp_new(loop_.base()), evhttp_free) {
  evconnlistener* listener = evconnlistener_new(
      loop_.base(), nullptr, nullptr, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0,
      net::listen_on(config.http_listen, {config.reuse_port}).release());
  evconnlistener_set_error_cb(listener, pause_accepting);
  evhttp_bind_listener(http_.get(), listener);
  evhttp_set_timeout(http_.get(), kIdleSeconds);
  evhttp_set_max_headers_size(http_.get(), kMaxRequestBytes);
  evhttp_set_max_body_size(http_.get(), kMaxRequestBytes);
  evhttp_set_allowed_methods(http_.get(), UINT16_MAX);  // So that the refusal is ours, in JSON.
  evhttp_set_gencb(
      http_.get(),
      [](evhttp_request* request, void* self) { static_cast<StatsThread*>(self)->serve(request); },
      this);
  evhttp_set_bevcb(
      http_.get(), [](event_base*, void* self) { return static_cast<StatsThread*>(self)->admit(); },
      this);
  LOG_IF(WARNING,
         config.protected_mode && config.http_password.empty() && !config.http_listen.is_local())
      << "http_listen is beyond loopback, but other hosts get only /healthz and /readyz until you "
         "set http_password";
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void StatsThread::run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "heatsink-stats");
  setpriority(PRIO_PROCESS, gettid(), kNiceness);
  net::Event drain(loop_, [&] {
    connections_.forget_closed();
    board_.drain(exchange_);
    if (stop.stop_requested()) loop_.stop();
  });
  drain.start_every(kDrainPeriod);
  loop_.run();
}

bufferevent* StatsThread::admit() {
  bool crowded = false;
  bufferevent* buffers = connections_.admit(loop_.base(), crowded);
  if (crowded) board_.count_crowded_out_connection();
  return buffers;
}

void StatsThread::serve(evhttp_request* request) {
  board_.drain(exchange_);
  const Response response = answer(request, caller_of(request, connections_), board_);
  evkeyvalq* headers = evhttp_request_get_output_headers(request);
  evhttp_add_header(headers, "Content-Type", response.content_type);
  evhttp_add_header(headers, "Content-Security-Policy", "default-src 'self'; img-src data:");
  if (response.status == 401)
    evhttp_add_header(headers, "WWW-Authenticate", R"(Basic realm="heatsink", charset="UTF-8")");
  if (response.status == 405) evhttp_add_header(headers, "Allow", "GET, HEAD");
  evhttp_add_header(headers, "Cache-Control", "no-store");
  evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
  if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD) {
    evbuffer_add(evhttp_request_get_output_buffer(request), response.body.data(),
                 response.body.size());
  }
  evhttp_send_reply(request, response.status, nullptr, nullptr);
}

}  // namespace heatsink::stats
