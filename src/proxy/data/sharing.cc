// How DataPath keeps a client's requests in order around its shared reads. A read joins a series
// only if the client has nothing else in flight, and until it is answered the client sends only
// more of it.

#include "heatsink/hot/access.h"
#include "heatsink/hot/decision.h"
#include "heatsink/hot/guard.h"
#include "heatsink/hot/hot_cache.h"
#include "heatsink/proxy/data/caller.h"
#include "heatsink/proxy/data/data_path.h"
#include "heatsink/proxy/data/meter.h"
#include "heatsink/proxy/data/shared_reads.h"

namespace heatsink::proxy {

// The client awaits a shared read. Returns false if this request must wait for that.
bool DataPath::follow_shared_read(Caller& caller, hot::Access& access) {
  if (caller.shared_.is_at_replicas) {
    // The read could otherwise see a write that its client made after it.
    if (!access.call.spec().only_reads()) caller.retry_after_replies();
    return access.call.spec().only_reads();
  }
  SharedReads::Series* series = shared_reads_.find(caller.shared_.series);
  if (series != nullptr && SharedReads::is_for(*series, access)) {
    access.via = hot::Via::kSharedRead;
    return true;
  }
  // If no request has come between, the read can still take the place that its ticket says.
  const bool is_next = access.ticket == caller.shared_.last + 1;
  if ((is_next && series != nullptr && shared_reads_.send_early(*series)) ||
      !hot::guard_is_on("nothing passes a shared read")) {
    caller.shared_.last = 0;
    return true;
  }
  caller.retry_after_replies();
  return false;
}

[[gnu::noinline, gnu::flatten]] void DataPath::share(Caller& caller, const hot::Access& access,
                                                     hot::Decision decision, Observation* seen) {
  using enum hot::Decision::Action;
  const SharedReads::Id id = SharedReads::id_of(decision.command->id, access.lane);
  SharedReads::Series* series = shared_reads_.find(id);
  const bool follows =
      caller.shared_.last >= access.oldest_unanswered && caller.shared_.series == id;
  const bool may_join = (access.oldest_unanswered == hot::kNoTicket || follows) &&
                        (series == nullptr || follows || SharedReads::is_for(*series, access));
  const bool is_spared = may_join && SharedReads::is_gathering(series);
  // A cheap read behind other requests goes by itself. A costly one is worth the wait for those.
  if (!may_join && access.oldest_unanswered != hot::kNoTicket && seen != nullptr &&
      seen->is_costly())
    return caller.retry_after_replies();

  const bool is_allowed = is_spared || cache_.allow(access, clock_.now());
  if (seen != nullptr) meter_.count(*seen, !is_spared && is_allowed, caller.sender());
  if (!may_join || !is_allowed) {
    cache_.on_shared_read_sent(decision.command->id, clock_.now());
    decision.action = is_allowed ? kForward : kThrottle;
    return carry_out(caller, access, decision, seen);
  }

  if (redirects_ && backends_.can_be_overtaken(access.call)) caller.key_guard_.note_sent(access);
  caller.shared_ = {id, access.ticket};
  backend::Completion done = count_if_observed(
      seen, time_if_sampled(caller, access, decision,
                            caller.await(access.ticket, access.call.request().bytes.size())));
  shared_reads_.join(
      id, series, access, decision.command->id, seen,
      is_spared ? std::move(done) : log_if_slow(caller, access, seen, std::move(done)));
}

}  // namespace heatsink::proxy
