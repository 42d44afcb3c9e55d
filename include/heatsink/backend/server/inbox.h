#pragma once

#include <string>
#include <string_view>

#include "heatsink/backend/completion.h"

namespace heatsink::backend {

// The RESP3 connection on which a server sends its invalidations. All that the server says on it
// arrives in the server's order, so a reply shows that every earlier push has been passed on.
class Inbox {
 public:
  class Guest {
   public:
    // For a message on a channel or a shard channel.
    virtual void on_message(std::string_view channel, std::string_view bytes) = 0;
    // The server has ended a subscription, because the channel's slot has moved.
    virtual void on_unsubscribed(std::string_view channel) = 0;
    // The subscriptions are gone, and the requests in flight fail next. It `is_refusal` if the
    // server won't speak RESP3.
    virtual void on_closed(std::string_view why, bool is_refusal) = 0;

   protected:
    ~Guest() = default;
  };

  // Sends a request, and connects first if need be. `done` is not answered during the call.
  virtual void ask(std::string_view request, Completion done) = 0;
  virtual void close() = 0;
  virtual std::string description() const = 0;  // Of the server, for the log.

  Guest* guest = nullptr;

 protected:
  ~Inbox() = default;
};

// Whether Redis's error says that it will never run the command. BUSY, LOADING and an inbox that
// has just closed are only passing states.
bool is_refusal(std::string_view error);

}  // namespace heatsink::backend
