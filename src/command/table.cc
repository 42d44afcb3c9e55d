#include "heatsink/command/table.h"

namespace heatsink::command {
namespace {

using enum Effect;
using enum Route;
using Kind = KeySpec::Kind;

constexpr KeySpec range(int16_t first, int16_t last, int16_t step = 1) {
  return {Kind::kRange, first, last, step};
}
constexpr KeySpec counted(int16_t count_at) { return {Kind::kCounted, count_at}; }
constexpr KeySpec geo_radius(int16_t options_at) { return {Kind::kGeoRadius, options_at}; }

constexpr KeySpec kOneKey = range(1, 1);
constexpr KeySpec kTwoKeys = range(1, 2);
constexpr KeySpec kAllKeys = range(1, -1);
constexpr KeySpec kKeyAfterSubcommand = range(2, 2);
constexpr KeySpec kDestinationAndCounted{Kind::kDestinationAndCount, 2};
constexpr KeySpec kStreamKeys{Kind::kStreams};
constexpr KeySpec kSortKeys{Kind::kSort};
constexpr bool kMayBlock = true;

// NOLINTNEXTLINE(modernize-avoid-c-arrays): the compiler counts the rows.
constexpr Spec kCommands[]{
    // Strings
    {"append", 3, kByKeys, kWrite, kOneKey},
    {"decr", 2, kByKeys, kWrite, kOneKey},
    {"decrby", 3, kByKeys, kWrite, kOneKey},
    {"get", 2, kByKeys, kPureRead, kOneKey},
    {"getdel", 2, kByKeys, kWrite, kOneKey},
    {"getex", -2, kByKeys, kWrite, kOneKey},
    {"getrange", 4, kByKeys, kPureRead, kOneKey},
    {"getset", 3, kByKeys, kWrite, kOneKey},
    {"incr", 2, kByKeys, kWrite, kOneKey},
    {"incrby", 3, kByKeys, kWrite, kOneKey},
    {"incrbyfloat", 3, kByKeys, kWrite, kOneKey},
    {"lcs", -3, kByKeys, kPureRead, kTwoKeys},
    {"mget", -2, kSplitValues, kPureRead, kAllKeys},
    {"mset", -3, kSplitAllOk, kWrite, range(1, -1, 2)},
    {"msetnx", -3, kByKeys, kWrite, range(1, -1, 2)},
    {"psetex", 4, kByKeys, kWrite, kOneKey},
    {"set", -3, kByKeys, kWrite, kOneKey},
    {"setex", 4, kByKeys, kWrite, kOneKey},
    {"setnx", 3, kByKeys, kWrite, kOneKey},
    {"setrange", 4, kByKeys, kWrite, kOneKey},
    {"strlen", 2, kByKeys, kPureRead, kOneKey},
    {"substr", 4, kByKeys, kPureRead, kOneKey},

    // Bitmaps
    {"bitcount", -2, kByKeys, kPureRead, kOneKey},
    {"bitfield", -2, kByKeys, kWrite, kOneKey},
    {"bitfield_ro", -2, kByKeys, kPureRead, kOneKey},
    {"bitop", -4, kByKeys, kWrite, range(2, -1)},
    {"bitpos", -3, kByKeys, kPureRead, kOneKey},
    {"getbit", 3, kByKeys, kPureRead, kOneKey},
    {"setbit", 4, kByKeys, kWrite, kOneKey},

    // HyperLogLogs
    {"pfadd", -2, kByKeys, kWrite, kOneKey},
    {"pfcount", -2, kByKeys, kAlteringRead, kAllKeys},
    {"pfdebug", 3, kAdmin},
    {"pfmerge", -2, kByKeys, kWrite, kAllKeys},
    {"pfselftest", 1, kAdmin},

    // Hashes
    {"hdel", -3, kByKeys, kWrite, kOneKey},
    {"hexists", 3, kByKeys, kPureRead, kOneKey},
    {"hget", 3, kByKeys, kPureRead, kOneKey},
    {"hgetall", 2, kByKeys, kPureRead, kOneKey},
    {"hincrby", 4, kByKeys, kWrite, kOneKey},
    {"hincrbyfloat", 4, kByKeys, kWrite, kOneKey},
    {"hkeys", 2, kByKeys, kPureRead, kOneKey},
    {"hlen", 2, kByKeys, kPureRead, kOneKey},
    {"hmget", -3, kByKeys, kPureRead, kOneKey},
    {"hmset", -4, kByKeys, kWrite, kOneKey},
    {"hrandfield", -2, kByKeys, kRead, kOneKey},
    {"hscan", -3, kByKeys, kRead, kOneKey},
    {"hset", -4, kByKeys, kWrite, kOneKey},
    {"hsetnx", 4, kByKeys, kWrite, kOneKey},
    {"hstrlen", 3, kByKeys, kPureRead, kOneKey},
    {"hvals", 2, kByKeys, kPureRead, kOneKey},

    // Lists
    {"blmove", 6, kByKeys, kWrite, kTwoKeys, kMayBlock},
    {"blmpop", -5, kByKeys, kWrite, counted(2), kMayBlock},
    {"blpop", -3, kByKeys, kWrite, range(1, -2), kMayBlock},
    {"brpop", -3, kByKeys, kWrite, range(1, -2), kMayBlock},
    {"brpoplpush", 4, kByKeys, kWrite, kTwoKeys, kMayBlock},
    {"lindex", 3, kByKeys, kPureRead, kOneKey},
    {"linsert", 5, kByKeys, kWrite, kOneKey},
    {"llen", 2, kByKeys, kPureRead, kOneKey},
    {"lmove", 5, kByKeys, kWrite, kTwoKeys},
    {"lmpop", -4, kByKeys, kWrite, counted(1)},
    {"lpop", -2, kByKeys, kWrite, kOneKey},
    {"lpos", -3, kByKeys, kPureRead, kOneKey},
    {"lpush", -3, kByKeys, kWrite, kOneKey},
    {"lpushx", -3, kByKeys, kWrite, kOneKey},
    {"lrange", 4, kByKeys, kPureRead, kOneKey},
    {"lrem", 4, kByKeys, kWrite, kOneKey},
    {"lset", 4, kByKeys, kWrite, kOneKey},
    {"ltrim", 4, kByKeys, kWrite, kOneKey},
    {"rpop", -2, kByKeys, kWrite, kOneKey},
    {"rpoplpush", 3, kByKeys, kWrite, kTwoKeys},
    {"rpush", -3, kByKeys, kWrite, kOneKey},
    {"rpushx", -3, kByKeys, kWrite, kOneKey},

    // Sets
    {"sadd", -3, kByKeys, kWrite, kOneKey},
    {"scard", 2, kByKeys, kPureRead, kOneKey},
    {"sdiff", -2, kByKeys, kPureRead, kAllKeys},
    {"sdiffstore", -3, kByKeys, kWrite, kAllKeys},
    {"sinter", -2, kByKeys, kPureRead, kAllKeys},
    {"sintercard", -3, kByKeys, kPureRead, counted(1)},
    {"sinterstore", -3, kByKeys, kWrite, kAllKeys},
    {"sismember", 3, kByKeys, kPureRead, kOneKey},
    {"smembers", 2, kByKeys, kPureRead, kOneKey},
    {"smismember", -3, kByKeys, kPureRead, kOneKey},
    {"smove", 4, kByKeys, kWrite, kTwoKeys},
    {"spop", -2, kByKeys, kWrite, kOneKey},
    {"srandmember", -2, kByKeys, kRead, kOneKey},
    {"srem", -3, kByKeys, kWrite, kOneKey},
    {"sscan", -3, kByKeys, kRead, kOneKey},
    {"sunion", -2, kByKeys, kPureRead, kAllKeys},
    {"sunionstore", -3, kByKeys, kWrite, kAllKeys},

    // Sorted sets
    {"bzmpop", -5, kByKeys, kWrite, counted(2), kMayBlock},
    {"bzpopmax", -3, kByKeys, kWrite, range(1, -2), kMayBlock},
    {"bzpopmin", -3, kByKeys, kWrite, range(1, -2), kMayBlock},
    {"zadd", -4, kByKeys, kWrite, kOneKey},
    {"zcard", 2, kByKeys, kPureRead, kOneKey},
    {"zcount", 4, kByKeys, kPureRead, kOneKey},
    {"zdiff", -3, kByKeys, kPureRead, counted(1)},
    {"zdiffstore", -4, kByKeys, kWrite, kDestinationAndCounted},
    {"zincrby", 4, kByKeys, kWrite, kOneKey},
    {"zinter", -3, kByKeys, kPureRead, counted(1)},
    {"zintercard", -3, kByKeys, kPureRead, counted(1)},
    {"zinterstore", -4, kByKeys, kWrite, kDestinationAndCounted},
    {"zlexcount", 4, kByKeys, kPureRead, kOneKey},
    {"zmpop", -4, kByKeys, kWrite, counted(1)},
    {"zmscore", -3, kByKeys, kPureRead, kOneKey},
    {"zpopmax", -2, kByKeys, kWrite, kOneKey},
    {"zpopmin", -2, kByKeys, kWrite, kOneKey},
    {"zrandmember", -2, kByKeys, kRead, kOneKey},
    {"zrange", -4, kByKeys, kPureRead, kOneKey},
    {"zrangebylex", -4, kByKeys, kPureRead, kOneKey},
    {"zrangebyscore", -4, kByKeys, kPureRead, kOneKey},
    {"zrangestore", -5, kByKeys, kWrite, kTwoKeys},
    {"zrank", 3, kByKeys, kPureRead, kOneKey},
    {"zrem", -3, kByKeys, kWrite, kOneKey},
    {"zremrangebylex", 4, kByKeys, kWrite, kOneKey},
    {"zremrangebyrank", 4, kByKeys, kWrite, kOneKey},
    {"zremrangebyscore", 4, kByKeys, kWrite, kOneKey},
    {"zrevrange", -4, kByKeys, kPureRead, kOneKey},
    {"zrevrangebylex", -4, kByKeys, kPureRead, kOneKey},
    {"zrevrangebyscore", -4, kByKeys, kPureRead, kOneKey},
    {"zrevrank", 3, kByKeys, kPureRead, kOneKey},
    {"zscan", -3, kByKeys, kRead, kOneKey},
    {"zscore", 3, kByKeys, kPureRead, kOneKey},
    {"zunion", -3, kByKeys, kPureRead, counted(1)},
    {"zunionstore", -4, kByKeys, kWrite, kDestinationAndCounted},

    // Geo
    {"geoadd", -5, kByKeys, kWrite, kOneKey},
    {"geodist", -4, kByKeys, kPureRead, kOneKey},
    {"geohash", -2, kByKeys, kPureRead, kOneKey},
    {"geopos", -2, kByKeys, kPureRead, kOneKey},
    {"georadius", -6, kByKeys, kWrite, geo_radius(6)},
    {"georadius_ro", -6, kByKeys, kPureRead, kOneKey},
    {"georadiusbymember", -5, kByKeys, kWrite, geo_radius(5)},
    {"georadiusbymember_ro", -5, kByKeys, kPureRead, kOneKey},
    {"geosearch", -7, kByKeys, kPureRead, kOneKey},
    {"geosearchstore", -8, kByKeys, kWrite, kTwoKeys},

    // Streams
    {"xack", -4, kByKeys, kWrite, kOneKey},
    {"xadd", -5, kByKeys, kWrite, kOneKey},
    {"xautoclaim", -6, kByKeys, kWrite, kOneKey},
    {"xclaim", -6, kByKeys, kWrite, kOneKey},
    {"xdel", -3, kByKeys, kWrite, kOneKey},
    {"xgroup", -2, kContainer},
    {"xgroup|create", -5, kByKeys, kWrite, kKeyAfterSubcommand},
    {"xgroup|createconsumer", 5, kByKeys, kWrite, kKeyAfterSubcommand},
    {"xgroup|delconsumer", 5, kByKeys, kWrite, kKeyAfterSubcommand},
    {"xgroup|destroy", 4, kByKeys, kWrite, kKeyAfterSubcommand},
    {"xgroup|help", 2, kByKeys},
    {"xgroup|setid", -5, kByKeys, kWrite, kKeyAfterSubcommand},
    {"xinfo", -2, kContainer},
    {"xinfo|consumers", 4, kByKeys, kRead, kKeyAfterSubcommand},
    {"xinfo|groups", 3, kByKeys, kRead, kKeyAfterSubcommand},
    {"xinfo|help", 2, kByKeys},
    {"xinfo|stream", -3, kByKeys, kRead, kKeyAfterSubcommand},
    {"xlen", 2, kByKeys, kPureRead, kOneKey},
    {"xpending", -3, kByKeys, kRead, kOneKey},
    {"xrange", -4, kByKeys, kPureRead, kOneKey},
    {"xread", -4, kByKeys, kRead, kStreamKeys, kMayBlock},
    {"xreadgroup", -7, kByKeys, kWrite, kStreamKeys, kMayBlock},
    {"xrevrange", -4, kByKeys, kPureRead, kOneKey},
    {"xsetid", -3, kByKeys, kWrite, kOneKey},
    {"xtrim", -4, kByKeys, kWrite, kOneKey},

    // Keys of any type
    {"copy", -3, kByKeys, kWrite, kTwoKeys},
    {"del", -2, kSplitSum, kWrite, kAllKeys},
    {"dump", 2, kByKeys, kRead, kOneKey},
    {"exists", -2, kSplitSum, kPureRead, kAllKeys},
    {"expire", -3, kByKeys, kWrite, kOneKey},
    {"expireat", -3, kByKeys, kWrite, kOneKey},
    {"expiretime", 2, kByKeys, kRead, kOneKey},
    {"keys", 2, kUnsupported},
    {"migrate", -6, kAdmin},
    {"move", 3, kByKeys, kWrite, kOneKey},
    {"object", -2, kContainer},
    {"object|encoding", 3, kByKeys, kRead, kKeyAfterSubcommand},
    {"object|freq", 3, kByKeys, kRead, kKeyAfterSubcommand},
    {"object|help", 2, kByKeys},
    {"object|idletime", 3, kByKeys, kRead, kKeyAfterSubcommand},
    {"object|refcount", 3, kByKeys, kRead, kKeyAfterSubcommand},
    {"persist", 2, kByKeys, kWrite, kOneKey},
    {"pexpire", -3, kByKeys, kWrite, kOneKey},
    {"pexpireat", -3, kByKeys, kWrite, kOneKey},
    {"pexpiretime", 2, kByKeys, kRead, kOneKey},
    {"pttl", 2, kByKeys, kRead, kOneKey},
    {"randomkey", 1, kUnsupported},
    {"rename", 3, kByKeys, kWrite, kTwoKeys},
    {"renamenx", 3, kByKeys, kWrite, kTwoKeys},
    {"restore", -4, kByKeys, kWrite, kOneKey},
    {"scan", -2, kUnsupported},
    {"sort", -2, kByKeys, kWrite, kSortKeys},
    {"sort_ro", -2, kByKeys, kRead, kSortKeys},
    {"touch", -2, kSplitSum, kRead, kAllKeys},
    {"ttl", 2, kByKeys, kRead, kOneKey},
    {"type", 2, kByKeys, kPureRead, kOneKey},
    {"unlink", -2, kSplitSum, kWrite, kAllKeys},
    {"wait", 3, kUnsupported},

    // Scripts
    {"eval", -3, kByKeys, kWrite, counted(2)},
    {"eval_ro", -3, kByKeys, kRead, counted(2)},
    {"evalsha", -3, kByKeys, kWrite, counted(2)},
    {"evalsha_ro", -3, kByKeys, kRead, counted(2)},
    {"fcall", -3, kByKeys, kWrite, counted(2)},
    {"fcall_ro", -3, kByKeys, kRead, counted(2)},
    {"function", -2, kUnsupported},
    {"script", -2, kUnsupported},

    // Transactions
    {"discard", 1, kDiscard},
    {"exec", 1, kExec},
    {"multi", 1, kMulti},
    {"unwatch", 1, kUnsupported},
    {"watch", -2, kUnsupported},

    // Pub/sub
    {"psubscribe", -2, kUnsupported},
    {"publish", 3, kUnsupported},
    {"pubsub", -2, kUnsupported},
    {"punsubscribe", -1, kUnsupported},
    {"spublish", 3, kUnsupported},
    {"ssubscribe", -2, kUnsupported},
    {"subscribe", -2, kUnsupported},
    {"sunsubscribe", -1, kUnsupported},
    {"unsubscribe", -1, kUnsupported},

    // The connection
    {"auth", -2, kAuth},
    {"client", -2, kUnsupported},
    {"echo", 2, kEcho},
    {"hello", -1, kUnsupported},
    {"ping", -1, kPing},
    {"quit", -1, kQuit},
    {"reset", 1, kUnsupported},
    {"select", 2, kSelect},

    // The server
    {"acl", -2, kAdmin},
    {"bgrewriteaof", 1, kAdmin},
    {"bgsave", -1, kAdmin},
    {"command", -1, kUnsupported},
    {"config", -2, kAdmin},
    {"dbsize", 1, kUnsupported},
    {"debug", -2, kAdmin},
    {"failover", -1, kAdmin},
    {"flushall", -1, kUnsupported},
    {"flushdb", -1, kUnsupported},
    {"info", -1, kUnsupported},
    {"lastsave", 1, kUnsupported},
    {"latency", -2, kAdmin},
    {"lolwut", -1, kUnsupported},
    {"memory", -2, kContainer},
    {"memory|doctor", 2, kUnsupported},
    {"memory|help", 2, kByKeys},
    {"memory|malloc-stats", 2, kUnsupported},
    {"memory|purge", 2, kUnsupported},
    {"memory|stats", 2, kUnsupported},
    {"memory|usage", -3, kByKeys, kRead, kKeyAfterSubcommand},
    {"module", -2, kAdmin},
    {"monitor", 1, kAdmin},
    {"psync", -3, kAdmin},
    {"replconf", -1, kAdmin},
    {"replicaof", 3, kAdmin},
    {"restore-asking", -4, kAdmin},
    {"role", 1, kUnsupported},
    {"save", 1, kAdmin},
    {"shutdown", -1, kAdmin},
    {"slaveof", 3, kAdmin},
    {"slowlog", -2, kAdmin},
    {"swapdb", 3, kUnsupported},
    {"sync", 1, kAdmin},
    {"time", 1, kUnsupported},

    // Cluster
    {"asking", 1, kAdmin},
    {"cluster", -2, kAdmin},
    {"readonly", 1, kAdmin},
    {"readwrite", 1, kAdmin},

    // Not commands
    {"host:", -1, kHttp},
    {"post", -1, kHttp},
};

}  // namespace

std::span<const Spec> builtin_commands() { return kCommands; }

}  // namespace heatsink::command
