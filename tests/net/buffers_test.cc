#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>
#include <numeric>
#include <random>

#include "heatsink/net/fd.h"
#include "heatsink/net/input_buffer.h"
#include "heatsink/net/output_queue.h"

namespace heatsink::net {
namespace {

std::string random_run(std::mt19937& random) {
  std::string bytes(random() % (1U << random() % 18), '\0');
  std::iota(bytes.begin(), bytes.end(), static_cast<char>(random()));
  return bytes;
}

TEST(OutputQueue, DeliversCopiedAndSharedRunsInOrderThroughPartialWrites) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
  const Fd writer(ends[0]);
  const Fd reader(ends[1]);
  std::mt19937 random(1);
  OutputQueue queue;
  OutputQueue side;
  std::string written;
  std::string received;
  std::string chunk(100'000, '\0');
  for (int step = 0; step < 1000 || received.size() < written.size(); ++step) {
    if (step < 1000) {
      const std::string run = random_run(random);
      written += run;
      OutputQueue& target = step % 7 == 0 ? side : queue;
      random() % 2 == 0 ? target.append(run) : target.append(SharedBytes::copy_of(run));
      queue.take_from(side);
    }
    if (random() % 4 != 0) continue;
    if (!queue.empty()) queue.send_to(writer.get());
    const ssize_t size = recv(reader.get(), chunk.data(), chunk.size(), 0);
    received.append(chunk, 0, std::max<ssize_t>(size, 0));
  }
  EXPECT_TRUE(received == written);
  EXPECT_TRUE(queue.empty());
}

TEST(InputBuffer, HoldsExactlyWhatWasNotConsumed) {
  std::mt19937 random(2);
  InputBuffer buffer;
  std::string expected;
  for (int step = 0; step < 1000; ++step) {
    const std::string run = random_run(random);
    buffer.append(run);
    expected += run;
    const size_t used = step % 5 == 0 ? expected.size() : random() % (expected.size() + 1);
    buffer.consume(used);
    expected.erase(0, used);
    ASSERT_TRUE(buffer.view() == expected) << step;
  }
}

}  // namespace
}  // namespace heatsink::net
