#include "heatsink/backend/connection/handshake.h"

#include <string>
#include <utility>

#include "heatsink/base/text.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::backend {
namespace {

Failure refusal_of(std::string_view command, Failure::Kind kind, std::string_view reply) {
  // An unknown command's error quotes its arguments, and AUTH's are secret.
  const std::string_view line = resp::first_line(reply);
  const std::string error = printable(line.substr(0, line.find(", with args")));
  return {kind, concat({"it refused ", command, ": ", error}), error};
}

bool says_it_has_no_password(std::string_view error) {
  return error.starts_with("-ERR AUTH <password> called without any password configured");
}

}  // namespace

void Handshake::add(Step step, std::initializer_list<std::string_view> args) {
  steps_.push_back({step, resp::command(args)});
}

void Handshake::send_due(net::OutputQueue& out, bool requests_are_ahead) {
  for (Command& command : steps_) {
    if (command.unsent.empty()) continue;
    if (command.step == Step::kLogin && (requests_are_ahead || &command != &steps_.front())) return;
    out.append(std::exchange(command.unsent, {}));
  }
}

void Handshake::open(const Target& target, const resp::Lane& lane, bool ask_client_id) {
  if (!target.user.empty()) {
    add(Step::kAuth, {"AUTH", target.user, target.password});
  } else if (!target.password.empty()) {
    add(Step::kAuth, {"AUTH", target.password});
  }
  if (target.must_be_master) add(Step::kRole, {"ROLE"});
  if (target.needs_readonly) add(Step::kReadonly, {"READONLY"});
  if (ask_client_id) add(Step::kClientId, {"CLIENT", "ID"});
  if (target.holds_data) add(Step::kIdentify, {"INFO", "server"});
  if (lane.is_resp3()) add(Step::kHello, {"HELLO", "3"});
  if (lane.db() != 0) add(Step::kSelect, {"SELECT", std::to_string(lane.db())});
  // The lane's user may lack the right to the commands above, so they were sent as heatsink's own.
  if (const auto& login = lane.login()) add(Step::kLogin, {"AUTH", login->user, login->password});
}

void Handshake::change_lane(const resp::Lane& from, const resp::Lane& lane) {
  if (const auto& login = lane.login(); login != from.login())
    add(Step::kLogin, {"AUTH", login->user, login->password});
  add(Step::kHello, {"HELLO", lane.is_resp3() ? "3" : "2"});
  if (!lane.login() || lane.db() != from.db())
    add(Step::kSelect, {"SELECT", std::to_string(lane.db())});
}

std::optional<Failure> Handshake::take(std::string_view reply) {
  using enum Failure::Kind;
  if (is_turning_away(reply)) {
    const std::string words = printable(resp::first_line(reply));
    return Failure{kServerFault, words, words};
  }
  const bool refused = resp::is_error(reply);
  switch (steps_.front().step) {
    case Step::kAuth:
      // A server that has no password serves us all the same.
      if (refused && !says_it_has_no_password(reply))
        return refusal_of("AUTH", kServerFault, reply);
      break;
    case Step::kLogin:
      if (refused) return refusal_of("the client's login", kLoginRefused, reply);
      break;
    case Step::kReadonly:
      if (refused) return refusal_of("READONLY", kServerFault, reply);
      break;
    case Step::kRole:
      if (refused) return refusal_of("ROLE", kServerFault, reply);
      if (!resp::elements_of(reply).starts_with("$6\r\nmaster"))
        return Failure::of_server("it is not a master");
      break;
    case Step::kHello:
      if (refused) return refusal_of("HELLO", kNoResp3, reply);
      break;
    case Step::kSelect:
      if (refused) return refusal_of("SELECT", kNoSuchDatabase, reply);
      break;
    case Step::kClientId: client_id_ = reply.front() == ':' ? resp::number_in(reply) : 0; break;
    case Step::kIdentify:
    case Step::kEcho:
    case Step::kPing: break;  // The connection is usable whatever these say.
  }
  steps_.erase(steps_.begin());
  return std::nullopt;
}

}  // namespace heatsink::backend
