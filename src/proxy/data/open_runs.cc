#include "heatsink/proxy/data/open_runs.h"

namespace heatsink::proxy {

void OpenRuns::add(Run& run) {
  Run*& slot = by_server_[slot_of(run.shard())];
  if (slot != nullptr) close(*slot);
  slot = all_.emplace_back(&run);
}

[[gnu::noinline]] void OpenRuns::time(Run& run, const resp::Lane& lane, routing::Links* links) {
  if (!requests_.meter.may_time(lane)) return;
  timed_.push_back(
      {&run, lane, links != nullptr ? std::optional(links->weak_from_this()) : std::nullopt});
  ask_time(run, lane, links);
}

void OpenRuns::ask_time(Run& run, const resp::Lane& lane, routing::Links* links) {
  run.expect_time();
  requests_.backends.ask_time(
      run.shard(), lane, links,
      [&run, &meter = requests_.meter, scope = lane.scope()](const resp::Reply& reply) {
        run.on_time(meter.read_time(reply, scope));
      });
}

[[gnu::noinline]] void OpenRuns::close(Run& run) {
  by_server_[slot_of(run.shard())] = nullptr;
  &run == all_.back() ? all_.pop_back() : void(std::erase(all_, &run));
  if (const auto timed = std::ranges::find(timed_, &run, &Timed::run); timed != timed_.end()) {
    const std::shared_ptr<routing::Links> links = timed->links ? timed->links->lock() : nullptr;
    if (links || !timed->links) ask_time(run, timed->lane, links.get());
    timed_.erase(timed);
  }
  run.window().close(run);
}

}  // namespace heatsink::proxy
