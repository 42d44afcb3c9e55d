// What a Client offers to commands. intake.cc has how it takes requests in.

#include "heatsink/proxy/client/client.h"

#include <glog/logging.h>

#include <utility>

#include "heatsink/base/hash.h"
#include "heatsink/base/pool.h"
#include "heatsink/base/shared_bytes.h"
#include "heatsink/base/text.h"
#include "heatsink/net/socket.h"
#include "heatsink/report/overflows.h"

namespace heatsink::proxy {

namespace {

uint32_t& namesakes_of(ClientServices& services, std::string_view name) {
  return services.namesakes[hash_bytes(name, 0) % services.namesakes.size()];
}

}  // namespace

Client::Client(ClientServices& services, Commands& commands, uint64_t id, net::Fd fd,
               const net::TlsContext& tls, std::unique_ptr<net::Relayed> relayed)
    : Caller(id, services.loop, *this, services.counters),
      services_(services),
      commands_(commands),
      relayed_(std::move(relayed)),
      connected_(services.loop.now()),
      last_input_(connected_) {
  lane_ = resp::Lane(static_cast<int>(services.config.redis_db));
  if (!services.topology.is_located()) park(kTopology);
  auto session = tls ? std::make_unique<net::TlsSession>(tls, fd.get()) : nullptr;
  stream_.open(std::move(fd), std::move(session));
  authenticated_ = !must_log_in();
}

Client::~Client() {
  if (!names().client.empty()) --namesakes_of(services_, names().client);
}

// A Unix socket's permissions already say who may use the backends' password.
[[gnu::noinline]] bool Client::must_log_in() const {
  const config::Config& config = services_.config;
  if (!config.takes_backend_password()) return config.may_need_login();
  return relayed_ || net::peer_of(stream_.fd()).storage.ss_family != AF_UNIX;
}

backend::Completion Client::defer_until_answered(AfterAnswer then) {
  hold();
  defer([](Client& /*client*/, const resp::Request& /*request*/) {});  // Until there is an answer.
  return await([this, then = std::move(then)](const resp::Reply& reply) {
    defer([then, bytes = reply.keep(), unanswered = reply.unanswered](
              Client& client, const resp::Request& request) {
      then(client, request, {bytes.view(), &bytes, unanswered});
    });
    return SharedBytes();
  });
}

void Client::push(std::string_view message, Order order) {
  if (killed_) return;
  deep_reads_ = 0;  // A message that is queued behind them must not be given up with them.
  unread_pushes_ = std::min(unread_pushes_, replies_.unread_bytes());
  // Messages can't be held back as replies can.
  if (std::exchange(unread_pushes_, unread_pushes_ + message.size()) >
      static_cast<size_t>(services_.config.pubsub_output_buffer_limit)) {
    ++services_.counters.overflows[report::Overflow::kClientOutput];
    LOG_EVERY_T(WARNING, 1) << "closing client " << id() << " at " << address()
                            << ": more than pubsub_output_buffer_limit of its messages is unread";
    kill();
  } else if (order == Order::kNow) {
    stream_.output().append(message);
  } else {
    replies_.push({message});
  }
}

const ClientNames& Client::names() const {
  static const ClientNames none;
  return names_ ? *names_ : none;
}

ClientNames& Client::edit_names() {
  if (!names_) names_ = std::make_unique<ClientNames>();
  forget_sender();
  return *names_;
}

void Client::set_name(std::string_view name) {
  if (!names().client.empty()) --namesakes_of(services_, names().client);
  if (!name.empty()) ++namesakes_of(services_, name);
  if (name != names().client) edit_names().client = name;
}

// A name that many connections have belongs to a whole service, not to one worker.
uint64_t Client::worker() {
  constexpr uint32_t kMostConnectionsOfAWorker = 4;
  const std::string& name = names().client;
  return !name.empty() && namesakes_of(services_, name) <= kMostConnectionsOfAWorker ? sender().id
                                                                                     : id();
}

std::string Client::address() const {
  return relayed_ ? relayed_->source.name() : net::peer_name(stream_.fd());
}

std::string Client::local_address() const {
  return relayed_ ? relayed_->destination.name() : net::local_name(stream_.fd());
}

net::Endpoint Client::endpoint() const {
  return relayed_ ? relayed_->source : net::peer_of(stream_.fd());
}

bool Client::is_local() const {
  return net::peer_of(stream_.fd()).is_local() && (!relayed_ || relayed_->source.is_local());
}

const hot::Sender& Client::sender() {
  if (sender_) return *sender_;
  const std::string from = address();
  hot::Sender own(
      {printable(names().client), printable(user()), printable(from.substr(0, from.rfind(':')))});
  std::shared_ptr<const hot::Sender>& known = services_.senders[own.id % services_.senders.size()];
  if (!known || *known->party != *own.party) known = std::make_shared<hot::Sender>(std::move(own));
  return *(sender_ = known);
}

void Client::forget_sender() {
  sender_ = {};
  stratum = hot::Sampler::kUnknownSender;
  if (std::exchange(seat_, nullptr)) wake(kQuota);
}

Quotas::Verdict Client::ask_quotas(const command::Call& call, const std::set<int>& selected) {
  if (!services_.quotas) return Quotas::Verdict::kGo;
  if (!seat_) seat_ = std::make_unique<Quotas::Seat>(*services_.quotas, *this);
  const Quotas::Verdict verdict = seat_->admit(call, selected);
  if (verdict == Quotas::Verdict::kBanned) services_.data.requests().note_throttled(call);
  return verdict;
}

void Client::change_lane(const resp::Lane& lane) {
  const bool is_new_user = std::exchange(lane_, lane).login() != lane.login();
  if (private_links_) private_links_->change_lane(lane);
  if (!is_new_user) return;
  forget_sender();
  features_.tell(&Feature::on_login);
}

PrivateLinks& Client::use_private_links() {
  if (!private_links_) private_links_ = make_pooled<PrivateLinks>(*this);
  links_ = private_links_.get();
  return *private_links_;
}

void Client::reset() {
  features_ = {};
  private_links_.reset();
  links_ = nullptr;
  lane_ = resp::Lane(static_cast<int>(services_.config.redis_db));
  set_name({});
  names_.reset();
  forget_sender();
  authenticated_ = !must_log_in();
  replies_.set_muted(false);
  commands_.greet(*this);
}

void Client::drain() {
  const size_t arrived = stream_.count_arrived_input();
  input_allowed_ = std::min(input_allowed_, static_cast<int64_t>(arrived));
  stream_.schedule_flush();
}

void Client::kill() {
  killed_ = true;
  if (waiting() != nullptr) waiting()->wait_for_replies(Stage::kOrder);  // It is never resumed.
  quit();
  if (private_links_) private_links_->hang_up();
  stream_.schedule_flush();
}

void Client::evict() {
  kill();
  deep_reads_ = 0;
  const bool has_backlog = replies_.unread_bytes() >= ReplyQueue::kMaxUnreadBytes;
  give_up_last(replies_.size());
  // With no backlog, the client may yet be told why it is closed.
  if (has_backlog) stream_.output().clear();
}

void Client::on_servers_changed(routing::Topology::Change change) {
  hold();  // Its next request may take another connection, and must not overtake.
  if (waiting() != nullptr) waiting()->wait_for_replies(Stage::kOrder);
  if (services_.topology.is_located()) wake(kTopology);
  features_.tell(&Feature::on_servers_changed, change);
  // A link to a server that was replaced may take long to close, and is of no use from now on.
  if (private_links_ && !private_links_->are_current(services_.topology))
    features_.tell(&Feature::on_link_lost, false);
}

Time Client::last_active() const {
  return features_.any(Feature::kBlocks | Feature::kListens) ? services_.loop.now() : last_input_;
}

}  // namespace heatsink::proxy
