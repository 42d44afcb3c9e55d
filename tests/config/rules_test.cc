#include <gmock/gmock.h>

#include <random>
#include <set>

#include "heatsink/base/error.h"
#include "heatsink/config/hidden_rules.h"
#include "heatsink/config/load.h"
#include "heatsink/config/rule_set.h"
#include "support/redis_server.h"

namespace heatsink::config {
namespace {

std::string random_text(std::mt19937& random, const std::vector<std::string>& pieces, size_t most) {
  std::string text;
  for (size_t count = 1 + random() % most; count > 0; --count)
    text += pieces[random() % pieces.size()];
  return text;
}

std::string random_key(std::mt19937& random) {
  return random_text(random, {"a", "b", "c", "*", "-"}, 5);
}

std::string random_pattern(std::mt19937& random) {
  return random_text(random,
                     {"a", "b", "c", "*", "?", "[ab]", "[^a]", "[c-a]", "\\*", "[\\-]", "["}, 5);
}

TEST(Rules, OnePatternCoversAnotherOnlyIfItMatchesAllItsKeys) {
  std::mt19937 random(3);
  int covered = 0;
  for (int i = 0; i < 20'000; ++i) {
    const std::string wide = random_pattern(random);
    const std::string narrow = random_pattern(random);
    if (!glob_covers(wide, narrow)) continue;
    ++covered;
    for (int j = 0; j < 100; ++j) {
      const std::string key = random_key(random);
      ASSERT_TRUE(glob_matches(wide, key) || !glob_matches(narrow, key))
          << wide << " " << narrow << " " << key;
    }
  }
  EXPECT_GT(covered, 500);
}

TEST(Rules, ThoseThatCanNeverApplyAreNamed) {
  const auto hidden_among = [](const std::string& rules) {
    return hidden_rule_warnings(settings_in(ConfFile("f", "{\"rules\": [" + rules + "]}")).rules)
        .size();
  };
  for (const char* rules :
       {R"({"match": "a:*"}, {"match": "a:lock:*"})",
        R"({"match": "*:[a-c]"}, {"match": "x*:[ab]"})", R"({"match": "*"}, {"db": 1})",
        R"({"db": 1}, {"db": 1, "match": "a"})",
        R"({"match": "a*"}, {"match": "a", "command": "GET"})",
        R"({"command": "GET"}, {"command": "SET"}, {"match": "a", "command": ["SET", "GET"]})"})
    EXPECT_EQ(hidden_among(rules), 1) << rules;
  for (const char* rules :
       {R"({"match": "a:lock:*"}, {"match": "a:*"})", R"({"match": "a?"}, {"match": "a*"})",
        R"({"db": 1}, {"match": "a"})", R"({"match": "a*", "command": "GET"}, {"match": "a"})",
        R"({"command": "GET"}, {"command": ["SET", "GET"]})"})
    EXPECT_EQ(hidden_among(rules), 0) << rules;
}

TEST(Rules, MatchAsKeysDoesOnARealServer) {
  testing::RedisServer redis;
  std::mt19937 random(1);
  std::set<std::string> keys;
  while (keys.size() < 300) redis.call("SET " + *keys.insert(random_key(random)).first + " 1");
  for (int i = 0; i < 1000; ++i) {
    const std::string pattern = random_pattern(random);
    const auto matches = [&](const std::string& key) { return glob_matches(pattern, key); };
    EXPECT_EQ(std::ranges::count_if(keys, matches), redis.call("KEYS " + pattern)->elements)
        << pattern;
  }
}

TEST(Rules, TheIndexFindsWhatTryingEachInTurnFinds) {
  std::mt19937 random(2);
  for (int round = 0; round < 30; ++round) {
    std::vector<Rule> rules(1 + random() % 200);
    for (Rule& rule : rules) rule = {random_pattern(random) + random_key(random), random() % 2};
    const RuleSet set(rules);
    for (int i = 0; i < 300; ++i) {
      const std::string key = random_key(random) + random_key(random);
      const auto first =
          std::ranges::find_if(set.rules(), [&](const Rule& rule) { return rule.matches(key, 1); });
      ASSERT_EQ(set.first_match(key, 1), first == set.rules().end() ? nullptr : &*first) << key;
    }
  }
}

TEST(Rules, MistakesInThemAndInPrewarmAreNamed) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"rules": [{"cache": false}]})", R"(expected a "match" or a "db")"},
      {R"({"rules": [{"db": 0, "limit": 1}]})", R"(unknown key "limit")"},
      {R"({"rules": [{"db": 0, "limit_qps": 0}]})", "rules: limit_qps: expected a whole number"},
      {R"({"prewarm": ["GET k"]})", "expected a command as a list of strings"},
      {R"({"prewarm": [["SET", "k", "v"]]})", "this SET is not a cacheable read"},
      {R"({"prewarm": [["TTL", "k"]]})", "this TTL is not a cacheable read"},
      {R"({"prewarm": [["GET"]]})", "wrong number of arguments"},
      {R"({"prewarm": [["ZUNION", "9", "k"]]})", "names no key"},
      {R"({"prewarm": [["JSON.GET", "k"]]})", "nor in cache_commands"},
      {R"({"prewarm": [["GET", "k"]], "rules": [{"db": 0, "cache": false}]})", "a rule keeps out"}};
  for (const auto& entry : cases) {
    EXPECT_THAT([&] { settings_in(ConfFile("f", entry.first)); },
                ::testing::ThrowsMessage<Error>(::testing::HasSubstr(entry.second)));
  }
}

}  // namespace
}  // namespace heatsink::config
