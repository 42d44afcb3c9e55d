// How DataPath follows a request for the reports. Nothing here changes what becomes of it.

#include <utility>

#include "heatsink/proxy/data/data_path.h"

namespace heatsink::proxy {

[[gnu::noinline]] void DataPath::sample_hit(Caller& caller, const hot::Access& access,
                                            const hot::HotCommand& command, size_t reply_bytes) {
  cache_.note_sender(command.id, caller.sender(), access.call.request().bytes.size());
  cache_.on_sample(command.id, Duration::zero(), reply_bytes);
}

// If the request is a sample for /hotkeys, notes its sender and times its reply.
backend::Completion DataPath::time_if_sampled(Caller& caller, const hot::Access& access,
                                              const hot::Decision& decision,
                                              backend::Completion done) {
  if (!decision.sampled) return done;
  cache_.note_sender(decision.command->id, caller.sender(), access.call.request().bytes.size());
  if (decision.action == Action::kThrottle) return done;
  return [this, id = decision.command->id, is_hit = decision.reply != nullptr,
          started = Clock::now(), done = std::move(done)](const resp::Reply& reply) mutable {
    cache_.on_sample(id, is_hit ? Duration::zero() : Clock::now() - started, reply.bytes.size());
    std::move(done).answer(reply);
  };
}

// For a request that must wait for its reply: if its command is hot, counts what becomes of it.
backend::Completion DataPath::count_if_hot(Caller& caller, const hot::Decision& decision,
                                           bool is_queued, backend::Completion done) {
  using enum hot::Outcome;
  if (decision.command == nullptr) return done;
  if (is_queued || caller.links() != nullptr) {
    const hot::Outcome on_own_connection = caller.tracks_keys() ? kTracked : kWatched;
    decision.command->outcomes.add(is_queued ? kInTransaction : on_own_connection);
  }
  return replies_.follow_hot(decision.command->id, decision.action == hot::Decision::Action::kJoin,
                             std::move(done));
}

// Has the slow log follow a request that is being sent, unless nothing can be learned from it.
backend::Completion DataPath::log_if_slow(Caller& caller, const hot::Access& access,
                                          const Observation* seen, backend::Completion done) {
  const command::Call& call = access.call;
  if ((seen == nullptr && !SlowLog::may_be_slow(call)) || call.blocks()) return done;
  return slow_log_.follow(caller, access.ticket, call.spec(), {&call, 1},
                          seen != nullptr ? seen->forecast.micros : 0, std::move(done));
}

}  // namespace heatsink::proxy
