#include "heatsink/proxy/connection_commands.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <climits>

#include "heatsink/base/text.h"
#include "heatsink/resp/encode.h"
#include "heatsink/routing/forward.h"

namespace heatsink::proxy {
namespace {

// Digests are compared so that the time taken gives away neither length nor content.
bool is_same_secret(std::string_view given, std::string_view expected) {
  const auto digest = [](std::string_view text) {
    std::array<uint8_t, SHA256_DIGEST_LENGTH> bytes{};
    SHA256(reinterpret_cast<const uint8_t*>(text.data()), text.size(), bytes.data());
    return bytes;
  };
  return CRYPTO_memcmp(digest(given).data(), digest(expected).data(), SHA256_DIGEST_LENGTH) == 0;
}

// Waits for a backend's word on whether a database exists.
class SelectSlot final : public ReplySlot {
 public:
  SelectSlot(Client& client, std::optional<int> db) : client_(client), db_(db) {}

  void on_reply(const resp::Reply& reply) override {
    // With no backend to ask, a refusal would leave the commands behind it to run in the wrong
    // database. Each connection checks its own SELECT before it sends anything.
    if (!client_is_there() || !db_ || (reply.bytes != resp::kOk && !reply.unanswered)) {
      ReplySlot::on_reply(reply);
      return;
    }
    int& highest = client_.context().highest_known_db;
    if (!reply.unanswered) highest = std::max(highest, *db_);
    client_.session().lane.db = *db_;
    ReplySlot::on_reply({resp::kOk});
  }

 private:
  Client& client_;
  std::optional<int> db_;
};

}  // namespace

void auth(Client& client, const resp::Request& request) {
  const auto args = request.args;
  const std::string& password = client.context().config->password;
  if (args.size() > 3) {
    client.answer("-ERR syntax error\r\n");
  } else if (args.size() == 2 && password.empty()) {
    client.answer(
        "-ERR AUTH <password> called without any password configured for the default user. Are you "
        "sure your configuration is correct?\r\n");
  } else if ((args.size() == 3 && args[1] != "default") ||
             (!password.empty() && !is_same_secret(args.back(), password))) {
    client.answer("-WRONGPASS invalid username-password pair or user is disabled.\r\n");
  } else {
    client.session().authenticated = true;
    client.answer(resp::kOk);
  }
}

// An argument is encoded just as a bulk reply is.
void echo(Client& client, const resp::Request& request) { client.answer(request.encoded(1, 1)); }

void ping(Client& client, const command::Call& call) {
  switch (call.request().args.size()) {
    case 1: client.answer("+PONG\r\n"); break;
    case 2: echo(client, call.request()); break;
    default: client.answer(command::arity_error(call.spec()));
  }
}

void quit(Client& client) {
  client.answer(resp::kOk);
  client.quit();
}

Outcome select(Client& client, const resp::Request& request) {
  const int64_t number = parse_integer(request.args[1]).value_or(-1);
  resp::Lane& lane = client.session().lane;
  // Another database means another connection, which could overtake this one.
  if (number != lane.db && !client.replies().empty()) return Outcome::kAfterReplies;

  std::optional<int> db;
  if (number >= 0 && number <= INT_MAX) db = static_cast<int>(number);
  if (db && *db <= client.context().highest_known_db) {
    lane.db = *db;
    client.answer(resp::kOk);
  } else {
    routing::ask_any(client.context().shards, request.bytes,
                     client.await<SelectSlot>(request, client, db));
    client.hold();
  }
  return Outcome::kTaken;
}

}  // namespace heatsink::proxy
