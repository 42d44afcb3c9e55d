#include "heatsink/proxy/commands/client_commands.h"

#include <algorithm>
#include <string>

#include "heatsink/base/text.h"
#include "heatsink/command/catalog.h"
#include "heatsink/proxy/client/feature.h"
#include "heatsink/proxy/request/reply_queue.h"

namespace heatsink::proxy {
namespace {

constexpr size_t kMaxNameBytes = size_t{64} << 10;

// CLIENT LIST is split at blanks and line ends.
bool is_one_word(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c >= '!' && c <= '~'; });
}

// CLIENT REPLY OFF or SKIP.
class Muting final : public Feature {
 public:
  explicit Muting(ReplyQueue& replies) : Feature(kSeesEveryCommand), replies_(replies) {}

  void mute_all() { commands_left_ = kForever; }
  bool mutes_only_this_command() const { return commands_left_ == 1; }
  void mute_next() { commands_left_ = std::max<int64_t>(commands_left_, 2); }

 private:
  static constexpr int64_t kForever = INT64_MAX;

  void after_command() override { replies_.set_muted(--commands_left_ > 0); }
  bool is_over() const override { return commands_left_ == 0; }

  ReplyQueue& replies_;
  int64_t commands_left_ = 0;  // With the one in hand.
};

// CLIENT NO-TOUCH ON. It is a state of a connection to Redis, so the client gets its own.
class NoTouch final : public Feature {
 public:
  NoTouch() : Feature(kKeepsPrivateLinks) {}

  static void set(backend::Connection& link, bool is_on) {
    // Distinct from the numbers that scripts and tracking use.
    constexpr uint64_t kUse = UINT64_MAX;
    if (is_on && !link.is_first_use(kUse)) return;
    if (!is_on) link.forget_use(kUse);
    link.send(backend::ignore_reply())
        .append(resp::command({"CLIENT", "NO-TOUCH", is_on ? "ON" : "OFF"}));
  }

 private:
  void before_request(backend::Connection& link) override { set(link, true); }
};

}  // namespace

void client_id(Client& client, const command::Call& /*call*/, resp::Writer& out) {
  out.integer(static_cast<int64_t>(client.id()));
}

void client_getname(Client& client, const command::Call& /*call*/, resp::Writer& out) {
  const std::string& name = client.names().client;
  name.empty() ? out.null() : out.bulk(name);
}

std::string_view set_client_name(Client& client, std::string_view name) {
  if (name.size() > kMaxNameBytes) return "-ERR a client's name may be 64 KiB at most\r\n";
  if (!is_one_word(name))
    return "-ERR Client names cannot contain spaces, newlines or special characters.\r\n";
  client.set_name(name);
  return {};
}

void client_setname(Client& client, const command::Call& call, resp::Writer& out) {
  const std::string_view error = set_client_name(client, call.request().args[2]);
  out.append(error.empty() ? resp::kOk : error);
}

void client_setinfo(Client& client, const command::Call& call, resp::Writer& out) {
  const command::Args args = call.request().args;
  const bool is_name = is_option(args[2], "lib-name");
  if (!is_name && !is_option(args[2], "lib-ver")) {
    out.error(concat({"ERR Unrecognized option '", up_to_nul(args[2]), "'"}));
  } else if (!is_one_word(args[3]) || args[3].size() > kMaxNameBytes) {
    out.error(concat(
        {"ERR ", up_to_nul(args[2]), " cannot contain spaces, newlines or special characters."}));
  } else {
    ClientNames& names = client.edit_names();
    (is_name ? names.library : names.library_version) = args[3];
    out.append(resp::kOk);
  }
}

bool is_reply_skipped(Client& client) {
  const Muting* muting = client.features().find<Muting>();
  return muting != nullptr && muting->mutes_only_this_command();
}

void client_reply(Client& client, const command::Call& call) {
  const std::string_view mode = call.request().args[2];
  if (is_option(mode, "on")) {
    client.features().take<Muting>();
    client.replies().set_muted(false);
    client.answer(resp::kOk);
  } else if (is_option(mode, "off")) {
    client.features().start<Muting>(client.replies()).mute_all();
  } else if (is_option(mode, "skip")) {
    client.features().start<Muting>(client.replies()).mute_next();
  } else {
    client.answer(resp::kSyntaxError);
  }
}

void client_no_touch(Client& client, const command::Call& call, resp::Writer& out) {
  client_hint(client, call, out);
  if (is_option(call.request().args[2], "on")) {
    client.use_private_links();
    client.features().start<NoTouch>();
  } else if (is_option(call.request().args[2], "off") && client.features().take<NoTouch>()) {
    for (const backend::Loan& loan : client.use_private_links().loans()) NoTouch::set(*loan, false);
    client.hold();  // So that its private connections are given back.
  }
}

void client_hint(Client& /*client*/, const command::Call& call, resp::Writer& out) {
  const std::string_view value = call.request().args[2];
  out.append(is_option(value, "on") || is_option(value, "off") ? resp::kOk : resp::kSyntaxError);
}

}  // namespace heatsink::proxy
