#include "heatsink/routing/fanout/questions.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "heatsink/backend/completion.h"
#include "heatsink/backend/connection/connection.h"
#include "heatsink/base/pool.h"
#include "heatsink/base/shared_bytes.h"
#include "heatsink/resp/reply.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/routing/fanout/gather.h"
#include "heatsink/routing/topology/shard.h"

namespace heatsink::routing {
void ask_any(const Topology& topology, const Question& question, backend::Completion done) {
  struct Race {
    std::optional<backend::Completion> done;
    size_t missing;
  };
  const auto race = make_pooled<Race>(Race{std::move(done), topology.shards().size()});
  const auto on_reply = [race](const resp::Reply& reply) {
    const bool is_answer = !reply.unanswered && !resp::is_passing_refusal(reply.bytes);
    if ((--race->missing > 0 && !is_answer) || !race->done) return;
    backend::Completion winner = std::move(*race->done);
    race->done.reset();
    std::move(winner).answer(reply);
  };
  for (const Shard& shard : topology.shards()) {
    backend::Connection& control = shard.primary().control();
    control.send(on_reply, question.replies_to_skip).append(question.request);
    if (!question.closing_request.empty())
      control.send(backend::ignore_reply()).append(question.closing_request);
  }
}

void send_past_script(const Topology& topology, const resp::Lane& lane,
                      const resp::Request& request, backend::Completion done) {
  // A shard that is running a script has the most to say.
  const auto longest = [](Replies all) {
    return SharedBytes::copy_of(std::ranges::max(all, {}, &std::string_view::size));
  };
  Gather replies(std::move(done), longest, Tolerate::kErrors);
  for (const Shard& shard : topology.shards()) {
    // A user's request must run as that user.
    backend::Connection& past =
        lane.login() ? shard.primary().connection(lane.with_db(0).on(resp::Track::kAside))
                     : shard.primary().control(lane.protocol());
    past.send(replies.part()).append(request.bytes);
  }
}

}  // namespace heatsink::routing
