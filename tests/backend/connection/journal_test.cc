#include "heatsink/backend/connection/journal.h"

#include <gtest/gtest.h>

#include <random>

namespace heatsink::backend {
namespace {

// Each request is a line. The server closes the connection, with nothing answered, if a batch holds
// one that begins with "!". Returns whether it did.
bool serve(net::OutputQueue& wire, Journal& journal, CompletionQueue& waiting) {
  const SharedBytes batch = wire.empty() ? SharedBytes::copy_of("") : wire.take_bytes();
  if (batch.view().find('!') != std::string_view::npos) {
    if (journal.on_cut(waiting)) waiting.pop().answer({"failed\n"});
    return true;
  }
  for (std::string_view rest = batch.view(); !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n') + 1);
    waiting.pop().answer({line});
    rest.remove_prefix(line.size());
  }
  return false;
}

TEST(Journal, ReplaysEachReadOnceInOrderAndFailsOnlyTheCulprits) {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    Journal journal;
    CompletionQueue waiting;
    net::OutputQueue unsent;
    net::OutputQueue wire;
    std::string expected;
    std::string outcomes;
    const size_t count = 1 + random() % 2000;
    size_t culprits = 0;
    for (size_t i = 0; i < count; ++i) {
      const bool is_culprit = random() % count < 2;
      const std::string line = (is_culprit ? "!" : "") + std::to_string(i) + '\n';
      waiting.push([&](const resp::Reply& reply) { outcomes += reply.bytes; }).starts_at =
          journal.end() + unsent.size();
      unsent.append(line);
      expected += is_culprit ? "failed\n" : line;
      culprits += static_cast<size_t>(is_culprit);
      if (random() % 50 == 0) journal.record(unsent, wire);
    }

    size_t cuts = 0;
    for (size_t round_trips = 0; !waiting.empty(); ++round_trips) {
      ASSERT_LT(round_trips, 40 + 110 * culprits) << seed;
      cuts += static_cast<size_t>(serve(wire, journal, waiting));
      journal.forget_answered(waiting);
      if (journal.is_replaying()) journal.replay(waiting, wire);
      if (!journal.is_replaying()) journal.record(unsent, wire);
    }
    EXPECT_EQ(outcomes, expected) << seed;
    EXPECT_LE(cuts, 3 * culprits) << seed;
  }
}

}  // namespace
}  // namespace heatsink::backend
