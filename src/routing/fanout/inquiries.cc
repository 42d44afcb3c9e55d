#include "heatsink/routing/fanout/inquiries.h"

namespace heatsink::routing {
namespace {

// On top of two of the shard's round trips.
constexpr Millis kPatience{30};

}  // namespace

void Inquiries::ask(Ask ask, Rounds rounds, backend::Completion done) {
  const Shard* last = topology_.find_shard(last_to_answer_);
  const Shard& first =
      last != nullptr && !last->primary().is_down() ? *last : topology_.first_healthy();
  ask_next(std::make_shared<Inquiry>(
      Inquiry{std::move(ask), std::move(done), rounds, topology_.position_of(first.id())}));
}

void Inquiries::ask_next(const std::shared_ptr<Inquiry>& inquiry) {
  const std::span<const Shard> shards = topology_.shards();
  const Shard& shard = shards[(inquiry->first + inquiry->asked++) % shards.size()];
  ++inquiry->awaited;
  if (inquiry->asked < shards.size() * static_cast<size_t>(inquiry->rounds)) {
    const Duration patience = kPatience + 2 * shard.primary().network_time();
    if (patience_.empty()) timer_.start_after(patience);
    patience_.push_back({loop_.now() + patience, inquiry, inquiry->asked});
  }
  inquiry->ask(shard, [this, inquiry, id = shard.id()](const resp::Reply& reply) {
    on_reply(inquiry, id, reply);
  });
}

void Inquiries::on_reply(const std::shared_ptr<Inquiry>& inquiry, ShardId shard,
                         const resp::Reply& reply) {
  --inquiry->awaited;
  if (!inquiry->done) return;
  if (!reply.unanswered) {
    last_to_answer_ = shard;
  } else if (inquiry->asked < topology_.shards().size() && !topology_.is_shut_down()) {
    return ask_next(inquiry);
  } else if (inquiry->awaited > 0) {
    return;
  }
  backend::Completion done = std::move(*inquiry->done);
  inquiry->done.reset();
  std::move(done).answer(reply);
}

void Inquiries::go_on_with_overdue() {
  while (!patience_.empty() && patience_.front().until <= loop_.now()) {
    const std::shared_ptr<Inquiry> inquiry = patience_.front().inquiry.lock();
    const bool is_overdue = inquiry && inquiry->done && inquiry->asked == patience_.front().asked;
    patience_.pop_front();
    if (is_overdue) ask_next(inquiry);
  }
  if (!patience_.empty()) timer_.start_after(patience_.front().until - loop_.now());
}

}  // namespace heatsink::routing
