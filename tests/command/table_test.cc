#include "heatsink/command/table.h"

#include <gtest/gtest.h>

#include <map>
#include <set>
#include <span>

#include "heatsink/base/text.h"
#include "support/parsed_command.h"
#include "support/redis_server.h"

namespace heatsink::command {
namespace {

using testing::catalog;
using testing::ParsedCommand;
using testing::RedisServer;
using Words = std::vector<std::string>;

Words words_of(const redisReply& list) {
  Words words;
  for (const redisReply* item : std::span(list.element, list.elements)) {
    words.emplace_back(item->str, item->len);
  }
  return words;
}

// One entry of COMMAND's reply.
struct Entry {
  explicit Entry(const redisReply& entry)
      : arity(entry.element[1]->integer),
        range{entry.element[3]->integer, entry.element[4]->integer, entry.element[5]->integer},
        names_keys(entry.element[8]->elements > 0) {
    for (const size_t field : {2, 7}) {
      for (const std::string& word : words_of(*entry.element[field])) flags.insert(word);
    }
  }

  int64_t arity;
  std::array<int64_t, 3> range;
  bool names_keys;
  std::set<std::string> flags;  // And tips.
};

// Commands and subcommands, by full name.
std::map<std::string, Entry> describe_all() {
  const RedisServer::Reply reply = RedisServer().call("COMMAND");
  std::map<std::string, Entry> all;
  for (const redisReply* entry : std::span(reply->element, reply->elements)) {
    all.emplace(entry->element[0]->str, *entry);
    for (const redisReply* sub :
         std::span(entry->element[9]->element, entry->element[9]->elements)) {
      all.emplace(sub->element[0]->str, *sub);
    }
  }
  return all;
}

const Spec* find_by_full_name(std::string_view name) {
  const size_t bar = name.find('|');
  std::vector args{name.substr(0, bar)};
  if (bar != std::string_view::npos) args.push_back(name.substr(bar + 1));
  return catalog().find(args);
}

Words keys_of(const std::string& line) {
  const ParsedCommand parsed(line);
  Words keys;
  for (size_t i = 0; i < parsed.call().key_count(); ++i) keys.emplace_back(parsed.call().key(i));
  return keys;
}

void expect_same_keys_and_effect(const Spec& spec, const Entry& real) {
  EXPECT_EQ(spec.effect == Effect::kWrite, !real.flags.contains("readonly"));
  EXPECT_EQ(spec.has(kMayBlock), real.flags.contains("blocking"));
  // These take a time that goes with the size of the request, which the slow log looks at by
  // itself.
  const std::set<std::string_view> also_quick{"set", "setex", "psetex"};
  EXPECT_EQ(spec.has(kQuick), real.flags.contains("fast") || also_quick.contains(spec.name));
  EXPECT_EQ(spec.keys.kind != KeySpec::Kind::kRange, real.flags.contains("movablekeys"));
  if (spec.keys.kind == KeySpec::Kind::kRange) {
    EXPECT_EQ(real.range,
              (std::array<int64_t, 3>{spec.keys.first, spec.keys.last, spec.keys.step}));
  }
  EXPECT_FALSE(spec.effect == Effect::kPureRead && real.flags.contains("nondeterministic_output"));
  // MSETNX could be split, but would no longer be all or nothing.
  EXPECT_EQ(spec.splits(),
            real.flags.contains("request_policy:multi_shard") && spec.name != "msetnx");
}

TEST(Table, AgreesWithARealServer) {
  const std::set<std::string> not_data{"migrate", "pfdebug", "restore-asking", "watch"};

  size_t data_commands = 0;
  for (const auto& [name, real] : describe_all()) {
    SCOPED_TRACE(name);
    const Spec* spec = find_by_full_name(name);
    ASSERT_NE(spec, nullptr);
    EXPECT_TRUE(spec->has(kAdmin) || !real.flags.contains("admin") ||
                spec->route == Route::kUnsupported || spec->route == Route::kOwn ||
                name == "config|get" || name == "slowlog|len" ||
                (name.starts_with("latency|") && name != "latency|reset"));
    if (spec->name == name) {
      EXPECT_EQ(spec->arity, real.arity);
    }
    if (!real.names_keys || real.flags.contains("pubsub") || not_data.contains(name)) continue;
    ++data_commands;
    EXPECT_TRUE(spec->is_remote() && !spec->has(kAdmin));
    expect_same_keys_and_effect(*spec, real);
  }
  EXPECT_GT(data_commands, 180);
}

TEST(Table, HoldsNothingThatARealServerLacks) {
  const std::map<std::string, Entry> real = describe_all();
  for (const Spec& spec : builtin_commands()) {
    EXPECT_TRUE(real.contains(std::string(spec.name))) << spec.name;
  }
}

TEST(Table, NeverCachesWhatDependsOnMoreThanItsKeys) {
  for (const char* name : {"ttl", "pttl", "touch", "sort_ro", "srandmember", "hscan", "xread",
                           "xpending", "xinfo|consumers", "eval_ro", "object|freq", "pfcount"}) {
    EXPECT_NE(find_by_full_name(name)->effect, Effect::kPureRead) << name;
  }
}

TEST(Call, FindsMovableKeysWhereARealServerDoes) {
  RedisServer redis;
  for (const std::string line : {"MSET a 1 b 2",
                                 "BITOP AND d a b",
                                 "BLPOP a b 0",
                                 "ZUNIONSTORE d 2 a b WEIGHTS 1 2",
                                 "ZINTER 2 a b",
                                 "ZDIFFSTORE d 1 a",
                                 "SINTERCARD 2 a b LIMIT 1",
                                 "ZINTERCARD 1 a",
                                 "LMPOP 2 a b LEFT",
                                 "BLMPOP 0 2 a b LEFT",
                                 "ZMPOP 1 a MIN",
                                 "BZMPOP 0 1 a MIN",
                                 "EVAL s 2 a b c",
                                 "FCALL_RO f 1 a b",
                                 "SORT a",
                                 "SORT a LIMIT 0 1 STORE x STORE d",
                                 "SORT a BY store GET store STORE d",
                                 "SORT_RO a BY w",
                                 "GEORADIUS a 0 0 1 m STORE d",
                                 "GEORADIUSBYMEMBER a store 1 m STOREDIST d",
                                 "XREAD COUNT 1 STREAMS a b 0 0",
                                 "XREADGROUP GROUP streams block NOACK STREAMS streams >",
                                 "OBJECT ENCODING a",
                                 "XGROUP CREATE a g 0",
                                 "MEMORY USAGE a SAMPLES 0"}) {
    const RedisServer::Reply real = redis.call("COMMAND GETKEYS " + line);
    ASSERT_EQ(real->type, REDIS_REPLY_ARRAY) << line;
    EXPECT_EQ(keys_of(line), words_of(*real)) << line;
  }
}

TEST(Call, HasNoKeysWhereTheArgumentsHideThem) {
  for (const char* line :
       {"ZINTER x a", "ZINTER 2 a", "ZINTER -1 a", "EVAL s 0 a", "XREAD COUNT 1 a",
        "XREAD STREAMS a b 0", "LMPOP 9223372036854775807 a LEFT"}) {
    EXPECT_EQ(keys_of(line), Words()) << line;
  }
}

TEST(Call, AStreamReadBlocksOnlyIfItSaysSo) {
  EXPECT_TRUE(ParsedCommand("XREAD COUNT 1 block 0 STREAMS a $").call().blocks());
  EXPECT_TRUE(ParsedCommand(R"(XREAD "BLOCK\x00" 0 STREAMS a $)").call().blocks());
  EXPECT_FALSE(ParsedCommand("XREAD STREAMS block 0").call().blocks());
  EXPECT_FALSE(ParsedCommand("XREADGROUP GROUP block block STREAMS a >").call().blocks());
}

TEST(Catalog, AnyOtherByteInANameMakesItAnotherCommandOrNone) {
  for (const Spec& spec : builtin_commands()) {
    if (spec.name.find('|') != std::string_view::npos) continue;
    for (size_t i = 0; i < 8 * spec.name.size(); ++i) {
      std::string name(spec.name);
      name[i / 8] = static_cast<char>(name[i / 8] ^ 1 << i % 8);
      const Spec* found = catalog().find(std::array<std::string_view, 1>{name});
      ASSERT_TRUE(found != nullptr ? found->name == to_lower(name) : spec.name != to_lower(name))
          << name;
    }
  }
}

TEST(Catalog, MatchesNamesInAnyCaseAndNothingElse) {
  EXPECT_EQ(find_by_full_name("gEt")->name, "get");
  EXPECT_EQ(find_by_full_name("Object|FREQ")->name, "object|freq");
  for (const char* name : {"", "ge", "gets", "sort\x7fro", "object|get"}) {
    EXPECT_EQ(find_by_full_name(name), nullptr) << name;
  }
}

}  // namespace
}  // namespace heatsink::command
