#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "heatsink/net/loop.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::routing {

// Puts a question that any shard can answer to as few shards as it can. It asks one and then, each
// time that one fails or keeps it waiting, the next as well. The first answer counts, and the shard
// that gave it is asked first next time. So a shard that is frozen or paused delays no one for
// long.
class Inquiries {
 public:
  using Ask = std::function<void(const Shard&, backend::Completion)>;
  // Whether a slow shard is asked a second time, for an `Ask` that then takes another connection.
  enum class Rounds : uint8_t { kOne = 1, kTwo };

  Inquiries(net::Loop& loop, const Topology& topology)
      : loop_(loop), topology_(topology), timer_(loop, [this] { go_on_with_overdue(); }) {}

  // If no shard answers, `done` gets the last failure.
  void ask(Ask ask, Rounds rounds, backend::Completion done);

 private:
  struct Inquiry {
    Ask ask;
    std::optional<backend::Completion> done;
    Rounds rounds;
    size_t first;  // A position in the shards.
    size_t asked = 0;
    size_t awaited = 0;
  };
  struct Patience {
    Time until;
    std::weak_ptr<Inquiry> inquiry;
    size_t asked;  // How many shards had been asked. The wait is void once another one has been.
  };

  void ask_next(const std::shared_ptr<Inquiry>& inquiry);
  void on_reply(const std::shared_ptr<Inquiry>& inquiry, ShardId shard, const resp::Reply& reply);
  void go_on_with_overdue();

  net::Loop& loop_;
  const Topology& topology_;
  ShardId last_to_answer_{};
  std::deque<Patience> patience_;  // The soonest first.
  net::Event timer_;
};

}  // namespace heatsink::routing
