#include "heatsink/lease/message.h"

#include <gtest/gtest.h>

#include "heatsink/base/hash.h"

namespace heatsink::lease {
namespace {

using enum Message::Type;

TEST(LeaseMessage, HasTheDocumentedBytes) {
  const std::string bytes("W\3\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\2\1\0\0\0\0\0\0", 25);
  EXPECT_EQ(encode({kWrite, 1, {258}, 3}), bytes);
  EXPECT_EQ(decode(bytes), (Message{kWrite, 1, {258}, 3}));
}

TEST(LeaseMessage, EachTypeHasKeysOrHasNone) {
  for (const Message::Type type : {kLease, kRelease, kWrite, kDone}) {
    EXPECT_TRUE(decode(encode({type, 1, {5}})));
    EXPECT_FALSE(decode(encode({type, 1})));
  }
  for (const Message::Type type : {kJoin, kQuit, kEvict, kLeaseHeard, kWriteHeard}) {
    EXPECT_TRUE(decode(encode({type, 1})));
    EXPECT_FALSE(decode(encode({type, 1, {5}})));
  }
}

TEST(LeaseMessage, OneThatIsCutShortTooLargeOrUnknownIsRefused) {
  const std::string whole = encode({kLease, 1, {5}});
  for (size_t size = 0; size < whole.size(); ++size) EXPECT_FALSE(decode(whole.substr(0, size)));
  EXPECT_FALSE(decode("X" + whole.substr(1)));
  EXPECT_TRUE(decode(encode({kLease, 1, KeyHashes(kMostKeysInAMessage)})));
  EXPECT_FALSE(decode(encode({kLease, 1, KeyHashes(kMostKeysInAMessage + 1)})));
}

TEST(KeyHasher, ProcessesWithDifferentSeedsAgreeOnTheCommonHash) {
  const KeyHasher one(1);
  const KeyHasher other(0xfedcba9876543210);
  for (int number = 0; number < 1000; ++number) {
    const std::string key = std::to_string(number);
    EXPECT_NE(one.of(key), other.of(key));
    EXPECT_EQ(one.to_common(one.of(key)), hash_bytes(key, 0));
    EXPECT_EQ(other.from_common(one.to_common(one.of(key))), other.of(key));
  }
}

}  // namespace
}  // namespace heatsink::lease
