#include "heatsink/backend/server/login_queue.h"

#include "heatsink/backend/connection/target.h"
#include "heatsink/resp/encode.h"

namespace heatsink::backend {
namespace {

std::string own_login(const Target& target) {
  if (target.password.empty()) return resp::command({"RESET"});
  return resp::command({"AUTH", target.user.empty() ? "default" : target.user, target.password});
}

}  // namespace

void LoginQueue::add(std::string request, uint32_t replies_to_skip, Completion done) {
  const auto [attempt, is_new] = waiting_.try_emplace({std::move(request), replies_to_skip});
  attempt->second.push(std::move(done));
  if (is_new) order_.push_back(attempt);
  if (!is_sending_) send_next();
}

void LoginQueue::send_next() {
  is_sending_ = !order_.empty() || may_be_a_users_;
  if (!is_sending_) return;
  // A keep-alive is in flight. A request behind it tells us when it has been answered.
  if (connection_.in_flight() > 0)
    return send_then_go_on(resp::command({"PING"}), 0, ignore_reply());

  // Redis closes the connections of a user that it deletes, so this one mustn't stay that user's.
  may_be_a_users_ = !order_.empty();
  if (order_.empty())
    return send_then_go_on(own_login(connection_.peer().target()), 0, ignore_reply());

  auto attempt = waiting_.extract(order_.front());
  order_.pop_front();
  send_then_go_on(attempt.key().first, attempt.key().second,
                  [askers = std::move(attempt.mapped())](const resp::Reply& reply) mutable {
                    askers.answer_all(reply);
                  });
}

void LoginQueue::send_then_go_on(std::string_view request, uint32_t replies_to_skip,
                                 Completion done) {
  auto go_on = [this, done = std::move(done)](const resp::Reply& reply) mutable {
    if (!reply.unanswered) {
      std::move(done).answer(reply);
      return send_next();
    }
    // Fail all that wait: otherwise each would wait for the one before it to time out.
    order_.clear();
    Attempts failed = std::exchange(waiting_, {});
    is_sending_ = may_be_a_users_ = false;
    std::move(done).answer(reply);
    for (auto& [attempt, askers] : failed) askers.answer_all(reply);
  };
  connection_.send(std::move(go_on), replies_to_skip).append(request);
}

}  // namespace heatsink::backend
