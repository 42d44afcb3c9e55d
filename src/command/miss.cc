#include "heatsink/command/miss.h"

#include <algorithm>

#include "heatsink/resp/reply_scanner.h"

namespace heatsink::command {
namespace {

bool is_one_of(const Spec& spec, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, spec.name) > 0;
}

bool reads_range(const Spec& spec) { return is_one_of(spec, {"lrange", "zrange", "zrevrange"}); }

bool reads_all(const Spec& spec) {
  return is_one_of(spec, {"get", "mget", "hgetall", "hkeys", "hvals", "hlen", "smembers", "scard",
                          "llen", "zcard", "exists", "type"});
}

bool says_nothing(std::string_view value) { return resp::is_null(value) || value == ":0\r\n"; }

}  // namespace

bool can_miss(const Call& call) {
  const Spec& spec = call.spec();
  const bool is_module_read = spec.only_reads() && spec.name.find('.') != std::string_view::npos;
  return (spec.effect == Effect::kPureRead || is_module_read) &&
         (call.names_just_one_key() || spec.name == "mget");
}

[[gnu::noinline]] bool looks_missing(const Spec& spec, std::string_view reply) {
  switch (reply[0]) {
    case '*':
    case '~':
    case '%': break;
    case '+': return reply == "+none\r\n";
    case ':': return reply == ":0\r\n" || (reply == ":-1\r\n" && spec.name == "bitpos");
    case '$':
      return reply[1] == '-' || (reply[1] == '0' && is_one_of(spec, {"getrange", "substr"}));
    default: return reply[0] == '_';
  }
  const bool needs_all = spec.name != "mget";
  for (std::string_view values = resp::elements_of(reply); !values.empty();) {
    if (says_nothing(resp::take_value(values)) != needs_all) return !needs_all;
  }
  return needs_all;
}

bool reads_whole_key(const Call& call) {
  const auto args = call.request().args;
  return reads_range(call.spec()) ? args.size() == 4 && args[2] == "0" : reads_all(call.spec());
}

bool reads_value(const Spec& spec) {
  return reads_all(spec) || reads_range(spec) || spec.name == "json.get";
}

bool replaces_value(const Spec& spec) {
  return is_one_of(spec, {"set", "setex", "psetex", "setnx", "getset", "mset", "msetnx", "msetex",
                          "restore", "json.set"});
}

bool stores_value(const Spec& spec) {
  return replaces_value(spec) || is_one_of(spec, {"hset", "hmset", "hsetnx", "hsetex", "rpush",
                                                  "lpush", "sadd", "zadd", "geoadd"});
}

}  // namespace heatsink::command
