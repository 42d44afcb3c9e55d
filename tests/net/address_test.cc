#include "heatsink/net/address.h"

#include <gtest/gtest.h>

namespace heatsink::net {
namespace {

TEST(Address, ReadsEachForm) {
  EXPECT_EQ(Address::parse("cache-1.example:6379"),
            (Address{"cache-1.example:6379", "cache-1.example", 6379}));
  EXPECT_EQ(Address::parse("[::1]:1"), (Address{"[::1]:1", "::1", 1}));
  EXPECT_EQ(Address::parse("/run/r.sock"), (Address{"/run/r.sock", "/run/r.sock", 0}));
  EXPECT_EQ(Address::parse("unix:r.sock"), (Address{"unix:r.sock", "r.sock", 0}));
}

TEST(Address, RefusesWhatIsNotOne) {
  for (const char* bad : {"", "6379", ":6379", "host", "host:", "host:0", "host:65536", "::1:6379",
                          "[nope]:1", "redis://host:6379", "host:6379:1", "a b:1", "unix:"}) {
    EXPECT_EQ(Address::parse(bad), std::nullopt) << bad;
  }
}

TEST(Address, KnowsLoopbackFromTheRest) {
  for (const char* local : {"127.0.0.1:1", "127.9.9.9:1", "[::1]:1", "/a"}) {
    EXPECT_TRUE(Address::parse(local)->literal()->is_local()) << local;
  }
  for (const char* open : {"0.0.0.0:1", "[::]:1", "192.0.2.1:1"}) {
    EXPECT_FALSE(Address::parse(open)->literal()->is_local()) << open;
  }
}

}  // namespace
}  // namespace heatsink::net
