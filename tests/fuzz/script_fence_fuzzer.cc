// Whatever a script puts in its reply, and however that is cut up on its way, the script's client
// gets one well-formed reply, and the replies behind the fence are left whole for their own
// clients.
#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "heatsink/backend/fence/fences.h"
#include "heatsink/base/text.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::backend {
namespace {

constexpr std::string_view kBystanders = "$9\r\nbystander\r\n";

void require(bool condition) {
  if (!condition) std::abort();
}

// Takes the request for a secret's echo, and returns what Redis answers when it allows that.
std::string echo_of(net::OutputQueue& request) {
  const SharedBytes bytes = request.take_bytes();
  const std::string_view secret =
      bytes.view().substr(bytes.size() - FenceSecret::kSize - 2, FenceSecret::kSize);
  if (bytes.view().starts_with("*1")) return concat({"-ERR unknown command '", secret, "'\r\n"});
  return concat({"$", std::to_string(secret.size()), "\r\n", secret, "\r\n"});
}

void check_mended(const ScriptReply& script) {
  std::string_view reply = script.reply;
  require(!resp::take_if_whole(reply).empty() && reply.empty());
  for (std::string_view pushes = script.pushes; !pushes.empty();)
    require(resp::take_if_whole(pushes).starts_with('>'));
}

void check(FuzzedDataProvider& choices) {
  const bool is_fence_refused = choices.ConsumeBool();
  const size_t max_reply_bytes = choices.ConsumeBool() ? 300 : SIZE_MAX;
  const auto step = choices.ConsumeIntegralInRange<size_t>(1, 600);
  const auto scripts_in_transaction = choices.ConsumeIntegralInRange<size_t>(0, 2);

  // Whatever else a script adds, Redis ends its reply with a line break.
  net::OutputQueue out;
  InnerFences inner;
  std::string wire = scripts_in_transaction > 0
                         ? concat({"*", std::to_string(2 * scripts_in_transaction), "\r\n"})
                         : "";
  for (size_t i = 0; i < scripts_in_transaction; ++i) {
    inner.emplace_back(InnerFence{2 * i}).secret.write_echo(out, EchoBy::kEcho);
    wire += concat({choices.ConsumeRandomLengthString(), "\r\n", echo_of(out)});
  }
  if (inner.empty()) wire = choices.ConsumeRemainingBytesAsString() + "\r\n";
  if (wire.starts_with('>')) return;  // The first byte is Redis's own, and a push has no fence.
  const std::string from_script = wire;

  Fences fences;
  fences.add(0, inner, EchoBy::kEcho, out, Time());
  const std::string echo = echo_of(out);
  wire += concat({is_fence_refused ? "-BUSY Redis is busy\r\n" : echo, kBystanders});
  const size_t end_of_fence = wire.size() - kBystanders.size();

  size_t used = 0;
  for (size_t arrived = 0; arrived < wire.size();) {
    using enum Fences::Status;
    arrived = std::min(arrived + step, wire.size());
    // A copy of just the right size, so that reading past its end is caught.
    const std::vector<char> bytes(wire.data() + used, wire.data() + arrived);
    const Fences::Reading reading =
        fences.read({bytes.data(), bytes.size()}, max_reply_bytes, Time());
    used += reading.used;
    if (reading.status == kNeedsBackstop) {
      fences.write_backstop(3, out);
      wire += echo_of(out);
    }
    if (reading.status == kOutOfStep) return require(is_fence_refused);
    if (reading.status != kPassed && reading.status != kTooLarge) continue;
    require(used == end_of_fence);
    if (reading.status == kTooLarge) return require(from_script.size() > max_reply_bytes);
    check_mended(reading.script);
    std::string_view rest = from_script;
    const bool is_well_formed = inner.empty() && !resp::take_if_whole(rest).empty() && rest.empty();
    return require(!is_well_formed || reading.script.reply == from_script);
  }
  require(false);  // The connection would wait for its timeout.
}

}  // namespace
}  // namespace heatsink::backend

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider choices(data, size);
  heatsink::backend::check(choices);
  return 0;
}
