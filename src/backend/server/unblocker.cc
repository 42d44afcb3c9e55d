#include "heatsink/backend/server/unblocker.h"

#include "heatsink/resp/encode.h"

namespace heatsink::backend {
namespace {

constexpr Millis kUnblockPeriod{5};
// If Redis refuses CLIENT UNBLOCK, the command gets this long to end by its own timeout.
constexpr Seconds kLongestUnblocking{5};

}  // namespace

Unblocker::Unblocker(Connection& control)
    : control_(control), timer_(control.peer().loop(), [this] { step(); }) {}

void Unblocker::add(Connection& link, Duration longest_stall) {
  const Time now = control_.peer().loop().now();
  link.expect_unblocking();
  if (links_.try_emplace(&link, Attempts{now, now, longest_stall}).second) timer_.trigger();
}

// CLIENT UNBLOCK may reach Redis before the command does, so it is repeated, ever less often.
void Unblocker::step() {
  const Time now = control_.peer().loop().now();
  const Duration patience = std::min<Duration>(control_.peer().timeout(), kLongestUnblocking);
  const bool is_stalled = answers_->awaited > 0 || answers_->was_stalled;
  const auto on_answer = [answers = answers_](const resp::Reply& reply) {
    --answers->awaited;
    answers->was_stalled = reply.unanswered || resp::is_passing_refusal(reply.bytes);
  };
  for (auto& [link, attempts] : links_) {
    if (now - attempts.first > std::max(patience, is_stalled ? attempts.longest_stall : patience)) {
      link->hang_up();
    } else if (link->in_flight() > 0 && link->id_on_server() != 0 && now >= attempts.next) {
      attempts.next = now + std::min<Duration>(now - attempts.first, Seconds(1));
      ++answers_->awaited;
      control_.send(on_answer).append(
          resp::command({"CLIENT", "UNBLOCK", std::to_string(link->id_on_server()), "ERROR"}));
    }
  }
  std::erase_if(links_, [](const auto& entry) { return entry.first->in_flight() == 0; });
  if (!links_.empty()) timer_.start_after(kUnblockPeriod);
}

}  // namespace heatsink::backend
