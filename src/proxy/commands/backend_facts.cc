#include "heatsink/proxy/commands/backend_facts.h"

#include <climits>

#include "heatsink/base/text.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/reply.h"
#include "heatsink/resp/reply_scanner.h"
#include "heatsink/routing/fanout/questions.h"

namespace heatsink::proxy {
namespace {

routing::Question question_for(BackendFacts::Fact fact) {
  const std::string multi = resp::command({"MULTI"});
  switch (fact) {
    case BackendFacts::kHello: return {resp::command({"HELLO"})};
    case BackendFacts::kUnknownCommand: return {resp::command({"heatsink-no-such-command"})};
    case BackendFacts::kNestedMulti: return {multi + multi, 1, resp::command({"DISCARD"})};
    case BackendFacts::kReadWrite: return {resp::command({"READWRITE"})};
    default: return {multi + resp::command({"EXEC"}), 1};
  }
}

bool is_worth_keeping(BackendFacts::Fact fact, const resp::Reply& reply) {
  const bool may_be_error = fact != BackendFacts::kHello && fact != BackendFacts::kEmptyExec;
  return !resp::is_error(reply.bytes) ||
         (may_be_error && !reply.unanswered && !resp::is_passing_refusal(reply.bytes));
}

}  // namespace

void BackendFacts::with(Fact fact, Client& client, const resp::Request& request,
                        Client::AfterAnswer then) {
  // Servers that redirect take READWRITE, but heatsink presents them as one that doesn't.
  if (!replies_[fact].empty() || (fact == kReadWrite && topology_.traits().redirects))
    return then(client, request, {replies_[fact]});
  routing::ask_any(topology_, question_for(fact),
                   [this, fact, done = client.defer_until_answered(std::move(then))](
                       const resp::Reply& reply) mutable {
                     if (is_worth_keeping(fact, reply)) replies_[fact] = reply.bytes;
                     const bool falls_back = reply.unanswered && !forgotten_[fact].empty();
                     std::move(done).answer(falls_back ? resp::Reply{forgotten_[fact]} : reply);
                   });
}

void BackendFacts::forget() {
  for (size_t fact = 0; fact < kFactCount; ++fact) {
    if (!replies_[fact].empty()) forgotten_[fact] = std::exchange(replies_[fact], {});
  }
}

void BackendFacts::check_database(Client& client, const resp::Request& select,
                                  Client::AfterAnswer then) {
  const int64_t db = parse_integer(select.args[1]).value_or(-1);
  if (db >= 0 && db <= highest_known_db_) return then(client, select, {resp::kOk});
  // If SELECT is refused, the commands behind it run in the old database. So a backend that is down
  // or busy is no reason to refuse. Each connection checks its own SELECT before it sends anything.
  routing::ask_any(topology_, {std::string(select.bytes)},
                   [this, db, done = client.defer_until_answered(std::move(then))](
                       const resp::Reply& reply) mutable {
                     if (reply.bytes == resp::kOk)
                       highest_known_db_ = std::max(highest_known_db_, db);
                     const bool is_refused = db < 0 || db > INT_MAX ||
                                             reply.bytes.starts_with("-ERR DB index") ||
                                             reply.bytes.starts_with("-ERR SELECT");
                     std::move(done).answer(is_refused ? reply : resp::Reply{resp::kOk});
                   });
}

}  // namespace heatsink::proxy
