#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "heatsink/backend/completion.h"
#include "heatsink/base/text.h"
#include "heatsink/command/call.h"
#include "heatsink/proxy/request/backends.h"
#include "heatsink/resp/lane.h"
#include "heatsink/routing/fanout/path.h"
#include "heatsink/routing/topology/place.h"

namespace heatsink::proxy {

// One shard that answers when the test says so.
struct FakeBackends final : Backends {
  using Backends::Backends;
  void answer_oldest(std::string_view reply) { out.pop().answer({reply}); }
  // Each as its words.
  std::vector<std::string> newly_sent() { return std::exchange(sent, {}); }

  void send(const command::Call& call, const resp::Lane& /*lane*/, routing::Detour /*detour*/,
            backend::Completion done) override {
    std::string& words = sent.emplace_back();
    for (const std::string_view arg : call.request().args)
      words += concat({words.empty() ? "" : " ", arg});
    out.push(std::move(done));
  }
  void send(routing::Batch& /*batch*/, const resp::Lane& /*lane*/, routing::Links* /*links*/,
            backend::Completion done) override {
    sent.emplace_back("EXEC");
    out.push(std::move(done));
  }
  bool track(std::string_view /*key*/, const resp::Lane& /*lane*/) override { return true; }
  void ask_lifetime(std::string_view /*key*/, const resp::Lane& /*lane*/,
                    backend::Completion done) override {
    std::move(done).answer({":-1\r\n"});
  }
  void ask_time(routing::ShardId /*shard*/, const resp::Lane& /*lane*/, routing::Links* /*links*/,
                backend::Completion done) override {
    ++times_asked;
    std::move(done).answer({"-ERR no clock\r\n"});
  }
  bool reports_changes(routing::ShardId /*shard*/) const override { return false; }
  void catch_up(routing::ShardId /*shard*/, backend::Completion done) override {
    out.push(std::move(done));
  }
  bool redirects() const override { return true; }
  bool can_be_overtaken(const command::Call& call) const override { return call.key_count() > 1; }

  int times_asked = 0;
  std::vector<std::string> sent;
  backend::CompletionQueue out;
};

}  // namespace heatsink::proxy
