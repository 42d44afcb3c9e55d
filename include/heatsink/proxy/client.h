#pragma once

#include <functional>

#include "heatsink/proxy/context.h"
#include "heatsink/proxy/reply_queue.h"

namespace heatsink::proxy {

// What a client's commands have set up for those that follow.
struct Session {
  resp::Lane lane;
  bool authenticated = false;
  bool in_refused_transaction = false;
};

// One client's connection: it turns input into requests, as fast as the replies allow.
class Client final : private net::Stream::Owner {
 public:
  // `on_finished` is called at the end of a turn, and destroys the client.
  Client(Context& context, uint64_t id, net::Fd fd, std::function<void()> on_finished);

  Context& context() const { return context_; }
  uint64_t id() const { return id_; }
  Session& session() { return session_; }
  ReplyQueue& replies() { return replies_; }
  void answer(std::string_view reply) { replies_.answer({reply}); }
  // Makes a slot for the reply to the request in hand.
  template <typename Slot = ReplySlot, typename... Args>
  Slot& await(const resp::Request& request, Args&&... args) {
    Slot* slot = new Slot(std::forward<Args>(args)...);
    replies_.await(*slot, context_.ticket, request.bytes.size());
    return *slot;
  }

  bool needs_auth() const { return !session_.authenticated && !context_.config->password.empty(); }
  // Whether replies can no longer reach it. What it sent before it went is still carried out.
  bool is_gone() const { return gone_; }

  // Takes no further request until all that are out have been answered.
  void hold() { held_ = !replies_.empty(); }
  // Takes no further request, and closes once all are answered.
  void quit() { input_allowed_ = 0; }
  // The same, after the requests that have reached this host.
  void drain();

 private:
  size_t on_input(std::string_view bytes) override;
  void on_input_end(int error) override;
  void on_flushed(int error) override;

  bool can_take_request();
  bool is_over_limit();

  Context& context_;
  uint64_t id_;
  std::function<void()> on_finished_;
  net::Stream stream_;
  ReplyQueue replies_;
  resp::RequestScanner scanner_;
  Session session_;
  int64_t input_allowed_ = INT64_MAX;  // Bytes in which a request may still begin.
  bool held_ = false;
  bool stalled_ = false;  // Input is waiting for its turn.
  bool input_ended_ = false;
  bool gone_ = false;
};

}  // namespace heatsink::proxy
