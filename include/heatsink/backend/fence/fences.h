// Redis can copy line breaks from a script into its reply. That reply may then read as several
// replies, or as the start of one that swallows those behind it, and they are other clients'. So
// each script is followed by a *fence*: a request that makes Redis echo a fresh secret. Nothing is
// passed on until the echo is found, and all that lies before it is the script's.
//
// The fence is an ECHO or a PING, which Redis may refuse. When that seems to have happened, a
// *backstop* that can't be refused goes behind all that is in flight. If its echo comes first, the
// input before it is used only if it can be shown that no script has added or swallowed a reply.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>

#include "heatsink/backend/fence/fence_secret.h"
#include "heatsink/backend/fence/script_reply.h"
#include "heatsink/base/pool.h"
#include "heatsink/base/time.h"
#include "heatsink/net/output_queue.h"

namespace heatsink::backend {

// The fences that are out on one connection. Replies are numbered from 0, pushes apart.
class Fences {
 public:
  enum class Status : uint8_t {
    kIncomplete,
    kNeedsBackstop,  // Incomplete too. Call write_backstop().
    kPassed,
    kTooLarge,   // The fence has passed, but the script's reply was not kept.
    kOutOfStep,  // There is no telling whose the replies are.
  };

  struct Reading {
    Status status;
    size_t used = 0;     // Bytes of the input that must not come again.
    ScriptReply script;  // After kPassed.
  };

  // Fences the script whose reply has this number. The fence's own reply takes the next.
  void add(uint64_t reply_number, InnerFences inner, EchoBy by, net::OutputQueue& out, Time now);
  void write_backstop(uint64_t reply_number, net::OutputQueue& out);

  // Whether the reply with this number must be taken with read().
  bool guards(uint64_t reply_number) const { return reply_number == first_guarded_; }
  // `input` starts with that reply. Until the fence has passed, call again with the rest and more.
  Reading read(std::string_view input, size_t max_reply_bytes, Time now);
  // Whether read() has dropped the start of the reply.
  bool is_discarding() const { return search_.discarding; }
  bool has_backstop() const { return search_.backstop.has_value(); }
  size_t size() const { return fences_.size(); }
  void clear();
  // Forget what has been read, for a connection that sends its requests again: all of them, or all
  // but the first.
  void rewind() {
    search_ = {};
    checked_before_ = 0;
  }
  void drop_first();

 private:
  struct Fence {
    uint64_t reply_number;
    InnerFences inner;
    FenceSecret secret;
  };
  struct Backstop {
    uint64_t reply_number;
    FenceSecret secret;
  };
  // How far the search for the first fence has come.
  struct Search {
    size_t searched = 0;
    bool discarding = false;
    std::optional<Backstop> backstop;
  };

  Reading read_checked(std::string_view input);
  Reading pass(std::string_view script_bytes, size_t used);

  std::deque<Fence, PoolAllocator<Fence>> fences_;
  uint64_t first_guarded_ = UINT64_MAX;
  Search search_;
  uint64_t checked_before_ = 0;  // Replies with lower numbers are known to be in step.
  Time avoid_ping_until_;
};

}  // namespace heatsink::backend
