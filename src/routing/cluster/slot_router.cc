#include "heatsink/routing/cluster/slot_router.h"

#include <utility>

#include "heatsink/base/hash.h"
#include "heatsink/base/text.h"
#include "heatsink/report/overflows.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/resp/writer.h"

namespace heatsink::routing {
namespace {

// More in a row means that the nodes disagree for now.
constexpr uint32_t kRedirectsWithoutPause = 3;
// A blocking command that is turned away later than this has been waiting.
constexpr Millis kPromptRedirect{100};
// A node may turn the probe away and take the command, if a migration is called off between the
// two.
constexpr Millis kProbeHolds{500};
constexpr std::string_view kSlotIsMoving =
    "-TRYAGAIN The key's slot is moving between nodes, and the command has not run\r\n";

bool is_redirect(std::string_view error) {
  return error.starts_with("-MOVED ") || error.starts_with("-ASK ") ||
         error.starts_with("-TRYAGAIN Multiple keys request during rehashing of slot");
}

}  // namespace

void SlotRouter::stop() {
  stopped_ = true;
  for (Queue& queue : queues_) {
    if (!queue.backlog) continue;
    aside_.splice(aside_.end(), queue.backlog->redirected);
    aside_.splice(aside_.end(), queue.backlog->waiting);
  }
  for (const TripPtr& trip : std::exchange(aside_, {}))
    std::move(trip->done).answer({kSlotIsMoving});
}

void SlotRouter::send(Parcel parcel, const resp::Lane& lane, Links* links,
                      backend::Completion done) {
  TripPtr trip(new Trip{{}, std::move(parcel), lane, std::move(done), links != nullptr});
  if (links == nullptr) return enter(std::move(trip));
  trip->links = links->weak_from_this();
  dispatch(std::move(trip), links);
}

struct SlotRouter::Hop final : backend::Completion::Target {
  // NOLINTBEGIN(modernize-pass-by-value): moving a Lane copies it.
  Hop(SlotRouter& its_router, Slot its_slot, const command::Call& call, std::string_view kept,
      const resp::Lane& its_lane, backend::Completion&& then)
      : router(its_router),
        slot(its_slot),
        writes(call.spec().changes_keys()),
        bytes(kept),
        key{static_cast<uint32_t>(call.key(0).data() - call.request().bytes.data()),
            static_cast<uint32_t>(call.key(0).size())},
        lane(its_lane),
        done(std::move(then)) {}
  // NOLINTEND(modernize-pass-by-value)

  [[gnu::flatten]] void complete(const resp::Reply& reply) override {
    const std::unique_ptr<Hop> self(this);
    Queue& queue = router.queues_[index_of(slot)];
    if (resp::is_error(reply.bytes) || !queue.is_calm()) [[unlikely]]
      return router.turn_into_trip(*this, reply);
    --queue.in_flight;
    std::move(done).answer(reply);
  }

  SlotRouter& router;
  Slot slot;
  bool writes;
  std::string_view bytes;
  Parcel::Extent key;
  resp::Lane lane;
  backend::Completion done;
};

backend::Completion SlotRouter::begin_hop(Slot slot, const Shard& owner, const command::Call& call,
                                          std::string_view kept, const resp::Lane& lane,
                                          backend::Completion&& done) {
  Queue& queue = queues_[index_of(slot)];
  queue.at = &owner.primary();
  ++queue.in_flight;
  return backend::Completion(*new Hop(*this, slot, call, kept, lane, std::move(done)));
}

[[gnu::noinline]] void SlotRouter::turn_into_trip(Hop& hop, const resp::Reply& reply) {
  Parcel parcel{.place = hop.slot,
                .bytes = SharedBytes::copy_of(hop.bytes),
                .keys = {hop.key},
                .writes = hop.writes};
  TripPtr trip(new Trip{{}, std::move(parcel), hop.lane, std::move(hop.done)});
  trip->sent_to = queues_[index_of(hop.slot)].at;
  trip->sent_at = hop.sent_at;
  on_reply(std::move(trip), reply);
}

backend::Completion SlotRouter::hide_redirect(backend::Completion done) {
  return [this, done = std::move(done)](const resp::Reply& reply) mutable {
    if (stopped_ || !is_redirect(reply.bytes)) return std::move(done).answer(reply);
    nodes_.doubt_view();
    std::move(done).answer({kSlotIsMoving});
  };
}

bool SlotRouter::is_asking(const Trip& trip) const {
  return trip.asked_shard != nullptr && trip.asked_generation == nodes_.generation();
}

const Shard& SlotRouter::destination(const Trip& trip) const {
  return is_asking(trip) ? *trip.asked_shard : nodes_.owner_of(trip.slot());
}

void SlotRouter::enter(TripPtr trip) {
  if (!trip->is_private) {
    Queue& queue = queues_[index_of(trip->slot())];
    if (!queue.backlog && claim(queue, *trip)) return dispatch(std::move(trip), nullptr);
    backlog_of(queue).waiting.push_back(std::move(trip));
    return pump(queue);
  }
  const std::shared_ptr<Links> links = trip->links.lock();
  if (!links || !links->may_follow_redirect()) return std::move(trip->done).answer({kSlotIsMoving});
  dispatch(std::move(trip), links.get());
}

SlotRouter::Backlog& SlotRouter::backlog_of(Queue& queue) {
  if (!queue.backlog) queue.backlog = std::make_unique<Backlog>();
  return *queue.backlog;
}

bool SlotRouter::claim(Queue& queue, const Trip& trip) const {
  const backend::Server* node = &destination(trip).primary();
  if (queue.in_flight > 0 && queue.at != node) return false;
  queue.at = node;
  ++queue.in_flight;
  return true;
}

void SlotRouter::pump(Queue& queue) {
  if (!queue.backlog) return;
  auto& [paused, waiting, redirected, redirected_keys] = *queue.backlog;
  if (paused || (queue.in_flight > 0 && !redirected.empty())) return;
  waiting.splice(waiting.begin(), redirected);
  redirected_keys.reset();
  for (; !waiting.empty() && claim(queue, *waiting.front()); waiting.pop_front())
    dispatch(std::move(waiting.front()), nullptr);
}

void SlotRouter::dispatch(TripPtr trip, Links* links) {
  Trip& sent = *trip;
  for (size_t i = 0; sent.refusals > 0 && i < sent.parcel.keys.size(); ++i)
    observer_.on_changed(sent.key(i));
  if (sent.parcel.waits_from_now()) probe(sent, links);
  const Shard& shard = destination(sent);
  sent.sent_to = &shard.primary();
  sent.sent_at = clock_.now();
  nodes_.send_to(shard, sent.parcel, sent.lane, links, is_asking(sent),
                 [this, trip = std::move(trip)](const resp::Reply& reply) mutable {
                   on_reply(std::move(trip), reply);
                 });
}

// Sends a command on the same keys just ahead of the trip. If that is turned away too, the trip's
// XREAD never began to wait, and can be sent again without skipping entries.
void SlotRouter::probe(Trip& trip, Links* links) {
  trip.may_have_waited = true;
  resp::Writer exists;
  exists.array(trip.parcel.keys.size() + 1).bulk("EXISTS");
  for (size_t i = 0; i < trip.parcel.keys.size(); ++i) exists.bulk(trip.key(i));
  nodes_.send_to(
      destination(trip), {trip.parcel.place, exists.share()}, trip.lane, links, is_asking(trip),
      [&trip](const resp::Reply& reply) { trip.may_have_waited = !is_redirect(reply.bytes); });
}

void SlotRouter::on_reply(TripPtr trip, const resp::Reply& reply) {
  Queue& queue = queues_[index_of(trip->slot())];
  const bool was_queued = !trip->is_private;
  if (was_queued) --queue.in_flight;
  if (resp::is_error(reply.bytes)) {
    on_error(std::move(trip), reply);
  } else {
    if (was_queued && queue.backlog && !queue.backlog->redirected.empty())
      fail_overtaken(*queue.backlog, *trip);
    std::move(trip->done).answer(reply);
  }
  if (was_queued) pump(queue);
}

void SlotRouter::on_error(TripPtr trip, const resp::Reply& reply) {
  const auto finish = [&trip](const resp::Reply& with) { std::move(trip->done).answer(with); };
  const Parcel& parcel = trip->parcel;
  const std::string_view error =
      reply.queuing_error != nullptr && reply.bytes.starts_with("-EXECABORT")
          ? reply.queuing_error->view()
          : reply.bytes;
  if (reply.unanswered || error.starts_with("-CLUSTERDOWN")) nodes_.doubt_view();
  const Retry retry = is_redirect(error) && !stopped_ ? heed(*trip, error) : Retry::kNever;
  if (retry == Retry::kNever) return finish(reply);

  ++redirects_;
  if (parcel.watched) return finish({resp::Writer(trip->lane.protocol()).null_array().view()});
  const Duration since_sent = clock_.now() - trip->sent_at;
  if (trip->may_have_waited || (parcel.waits_from_now() && since_sent > kProbeHolds))
    return finish({kSlotIsMoving});
  if (parcel.blocks && since_sent > kPromptRedirect) trip->refusals = 0;
  if (trip->refusals++ == 0) trip->give_up_at = clock_.now() + trip->sent_to->timeout();
  if (clock_.now() > trip->give_up_at) {
    observer_.on_overflow(report::Overflow::kRedirects);
    return finish({kSlotIsMoving});
  }

  const bool at_once = retry == Retry::kNow && trip->refusals <= kRedirectsWithoutPause;
  if (trip->is_private && at_once) return enter(std::move(trip));
  if (trip->is_private || retry == Retry::kAside) {
    resume_soon();
    return aside_.push_back(std::move(trip));
  }
  Queue& queue = queues_[index_of(trip->slot())];
  Backlog& backlog = backlog_of(queue);
  if (!backlog.redirected_keys)
    backlog.redirected_keys = std::make_unique<std::unordered_set<uint64_t>>();
  if (parcel.keys.size() == 1)
    backlog.redirected_keys->insert(hash_bytes(trip->key(0), trip->lane.db()));
  backlog.redirected.push_back(std::move(trip));
  if (at_once || std::exchange(backlog.paused, true)) return;
  resume_soon();
  paused_.push_back(&queue);
}

// A script's own error may look like a redirect. One that doesn't fit the request is taken for such
// an error.
SlotRouter::Retry SlotRouter::heed(Trip& trip, std::string_view error) {
  std::string_view words = resp::first_line(error);
  const std::string_view kind = take_until(words, " ");
  trip.asked_shard = nullptr;
  // The request may have to wait for the whole slot to move, and others need not wait with it.
  if (kind == "TRYAGAIN")
    return trip.parcel.keys.size() > 1 && !trip.parcel.is_impatient ? Retry::kAside : Retry::kNever;
  if (parse_integer(take_until(words, " ")) != static_cast<int64_t>(trip.slot()))
    return Retry::kNever;
  const auto [shard, is_ambiguous] = nodes_.find_node(words, *trip.sent_to);
  const bool names_its_sender = shard != nullptr && &shard->primary() == trip.sent_to;
  if (trip.parcel.runs_script && names_its_sender && !is_ambiguous) return Retry::kNever;
  if (shard == nullptr || kind == "MOVED") nodes_.doubt_view();
  if (shard == nullptr) return Retry::kSoon;
  if (kind == "MOVED") {
    nodes_.move_slot(trip.slot(), *shard);
  } else {
    trip.asked_shard = shard;
    trip.asked_generation = nodes_.generation();
  }
  return Retry::kNow;
}

// A node can turn a request away and run the next, if it is given the slot just between the two.
// Running the first after all would reorder them.
void SlotRouter::fail_overtaken(Backlog& backlog, const Trip& done) {
  for (size_t i = 0; i < done.parcel.keys.size(); ++i) {
    if (!backlog.redirected_keys->contains(hash_bytes(done.key(i), done.lane.db()))) continue;
    backlog.redirected.remove_if([&](const TripPtr& trip) {
      const bool overtaken =
          trip->parcel.keys.size() == 1 && trip->key(0) == done.key(i) && trip->lane == done.lane;
      if (overtaken) std::move(trip->done).answer({kSlotIsMoving});
      return overtaken;
    });
  }
}

void SlotRouter::resume_soon() {
  if (paused_.empty() && aside_.empty()) nodes_.resume_router_soon();
}

void SlotRouter::resume() {
  for (Queue* queue : std::exchange(paused_, {})) {
    queue->backlog->paused = false;
    pump(*queue);
  }
  for (TripPtr& trip : std::exchange(aside_, {})) enter(std::move(trip));
}

}  // namespace heatsink::routing
