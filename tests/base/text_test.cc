#include "heatsink/base/text.h"

#include <gtest/gtest.h>

namespace heatsink {
namespace {

using namespace std::literals;

TEST(Text, IntegersAreReadAsStrictlyAsRedisReadsThem) {
  EXPECT_EQ(parse_integer("0"), 0);
  EXPECT_EQ(parse_integer("-12"), -12);
  EXPECT_EQ(parse_integer("-9223372036854775808"), INT64_MIN);
  for (const char* bad : {"", "-", "-0", "01", "+1", " 1", "1 ", "1.0", "18446744073709551617"}) {
    EXPECT_EQ(parse_integer(bad), std::nullopt) << bad;
  }
}

TEST(Text, AnOptionEndsAtANulAsItDoesForRedis) {
  EXPECT_TRUE(is_option("BLOCK", "block"));
  EXPECT_TRUE(is_option("Block\0junk"sv, "block"));
  EXPECT_FALSE(is_option("blocks", "block"));
  EXPECT_FALSE(is_option("bloc", "block"));
}

TEST(Text, PrintableKeepsTextAndEscapesTheRest) {
  EXPECT_EQ(printable("café 商品 🔥 <b>\\"), "café 商品 🔥 <b>\\");
  EXPECT_EQ(printable("a\0\r\n\x7f"sv), R"(a\x00\x0d\x0a\x7f)");
  EXPECT_EQ(printable("\xff\xc3"), R"(\xff\xc3)");
  EXPECT_EQ(printable("\xc0\xaf"), R"(\xc0\xaf)") << "overlong";
  EXPECT_EQ(printable("\xed\xa0\x80"), R"(\xed\xa0\x80)") << "a surrogate";
  EXPECT_EQ(printable("\xf4\x90\x80\x80"), R"(\xf4\x90\x80\x80)") << "past U+10FFFF";
  EXPECT_EQ(printable("\xe2\x80\xa8"), R"(\xe2\x80\xa8)") << "a line separator";
}

TEST(Text, PrintableCutsBetweenCharacters) {
  EXPECT_EQ(printable("abcd", 4), "abcd");
  EXPECT_EQ(printable("abcde", 4), "abcd...");
  EXPECT_EQ(printable("abc商品", 4), "abc商...");
}

}  // namespace
}  // namespace heatsink
