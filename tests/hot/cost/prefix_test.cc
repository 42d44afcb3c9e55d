#include <gtest/gtest.h>

#include <random>
#include <set>

#include "heatsink/base/text.h"
#include "heatsink/hot/cost/prefix_finder.h"

namespace heatsink::hot {
namespace {

TEST(PrefixFinder, EndsBeforeTheFirstId) {
  for (const auto& [key, prefix] : std::initializer_list<std::pair<const char*, const char*>>{
           {"batch:17", "batch:"},
           {"user:42:cart", "user:"},
           {"user:alice", "user:"},
           {"shop:cache:page:home:en", "shop:cache:page:"},
           {"shop:v2:item:9", "shop:v2:item:"},
           {":1:views.home:9", ":1:views.home:"},
           {"cart:{7}:items", "cart:"},
           {"img/thumb/3f2a.png", "img/thumb/"},
           {"session:550e8400-e29b-41d4-a716-446655440000:data", "session:"},
           {"rate_limit:10.0.0.1", "rate_limit:"},
           {"sess_9f3a", "sess_"},
           {"tenant42:orders:1", "tenant"},
           {"k17", "k"},
           {"abc1234", ""},
           {"12345:profile", ""},
           {"stock", ""},
           {"", ""}})
    EXPECT_EQ(PrefixFinder().prefix_of(key), prefix) << key;
}

TEST(PrefixFinder, IsNotSplinteredByIdsOfAnySort) {
  std::mt19937_64 random(1);
  PrefixFinder finder;
  std::set<std::string> found;
  for (int i = 0; i < 20'000; ++i) {
    std::string name;
    while (name.size() < 6) name += static_cast<char>('a' + random() % 26);
    for (const std::string& key :
         {concat({"user:", name, ":cart"}), concat({"app:order:", hex_of(random()), ":lines"}),
          concat({"app:item:", std::to_string(i), ":price"}), concat({"job-", hex_of(random())})}) {
      const std::string_view prefix = finder.prefix_of(key);
      if (i > 200) found.emplace(prefix);
    }
  }
  EXPECT_EQ(found, (std::set<std::string>{"user:", "app:order:", "app:item:", "job-"}));
}

}  // namespace
}  // namespace heatsink::hot
