#include "heatsink/command/described.h"

#include <hiredis/hiredis.h>

#include <algorithm>
#include <memory>
#include <span>

#include "heatsink/base/text.h"

namespace heatsink::command {
namespace {

// A place in a reply. One that doesn't exist, or is of another type, reads as empty or zero.
class Node {
 public:
  explicit Node(const redisReply* reply) : reply_(reply) {}

  size_t size() const { return is(REDIS_REPLY_ARRAY) ? reply_->elements : 0; }
  Node at(size_t i) const { return Node(i < size() ? reply_->element[i] : nullptr); }
  // In a flat list of names and values.
  Node field(std::string_view name) const {
    for (size_t i = 0; i < size(); i += 2) {
      if (at(i).text() == name) return at(i + 1);
    }
    return Node(nullptr);
  }
  bool lists(std::string_view word) const {
    for (size_t i = 0; i < size(); ++i) {
      if (at(i).text() == word) return true;
    }
    return false;
  }
  std::string_view text() const {
    return is(REDIS_REPLY_STRING) || is(REDIS_REPLY_STATUS)
               ? std::string_view(reply_->str, reply_->len)
               : "";
  }
  int16_t number() const {
    return static_cast<int16_t>(
        is(REDIS_REPLY_INTEGER) ? std::clamp(reply_->integer, -9999LL, 9999LL) : 0);
  }

 private:
  bool is(int type) const { return reply_ != nullptr && reply_->type == type; }

  const redisReply* reply_;
};

// Returns whether the searches are sure to find every key.
bool read_searches(Node specs, std::vector<KeySearch>& searches) {
  bool complete = specs.size() > 0;
  for (size_t i = 0; i < specs.size(); ++i) {
    const Node spec = specs.at(i);
    const std::string_view begin_type = spec.field("begin_search").field("type").text();
    const std::string_view find_type = spec.field("find_keys").field("type").text();
    const Node begin = spec.field("begin_search").field("spec");
    const Node find = spec.field("find_keys").field("spec");
    // A keyword can be mistaken for a value that is spelled the same.
    complete = complete && begin_type == "index" && !spec.field("flags").lists("incomplete");
    if ((begin_type != "index" && begin_type != "keyword") ||
        (find_type != "range" && find_type != "keynum")) {
      complete = false;
      continue;
    }
    searches.push_back(
        {.keyword = to_lower(begin.field("keyword").text()),
         .start = begin.field(begin_type == "index" ? "index" : "startfrom").number(),
         .counted = find_type == "keynum",
         .count_at = find.field("keynumidx").number(),
         .first_key = find.field("firstkey").number(),
         .last_key = find.field("lastkey").number(),
         .limit = find.field("limit").number(),
         .step = std::max<int16_t>(find.field("keystep").number(), 1)});
  }
  return complete;
}

void read_keys(Node entry, Described& command) {
  Spec& spec = command.spec;
  if (entry.at(3).number() > 0) {
    spec.keys = {KeySpec::Kind::kRange, entry.at(3).number(), entry.at(4).number(),
                 std::max<int16_t>(entry.at(5).number(), 1)};
  }
  if (!entry.at(2).lists("movablekeys")) return;
  if (!read_searches(entry.at(8), command.searches)) spec.flags |= kHiddenKeys;
  if (!command.searches.empty()) spec.keys = {KeySpec::Kind::kSearches};
}

Described describe(Node entry) {
  const Node flags = entry.at(2);
  Described command{to_lower(entry.at(0).text())};
  Spec& spec = command.spec;
  spec.arity = entry.at(1).number() != 0 ? entry.at(1).number() : -1;
  spec.effect = flags.lists("readonly") ? Effect::kRead : Effect::kWrite;
  read_keys(entry, command);
  const bool keyless = spec.keys.kind == KeySpec::Kind::kNone;
  spec.route = keyless ? Route::kOnlyShard : Route::kByKeys;

  if (flags.lists("blocking") || entry.at(6).lists("@blocking")) spec.flags |= kMayBlock;
  if (flags.lists("no_multi")) spec.flags |= kNotInMulti;
  const bool is_data = flags.lists("readonly") || flags.lists("write");
  if (flags.lists("admin") || (keyless && (!is_data || entry.at(6).lists("@dangerous")))) {
    spec.flags |= kAdmin;
  }
  // These are about the connection that they are sent on, which would not be the client's.
  if (flags.lists("pubsub") || entry.at(6).lists("@connection") ||
      command.name.starts_with("client|")) {
    spec.route = Route::kUnsupported;
  }
  if (entry.at(9).size() > 0) spec = {"", spec.arity, Route::kContainer};
  return command;
}

}  // namespace

std::vector<Described> read_descriptions(std::string_view reply) {
  const std::unique_ptr<redisReader, void (*)(redisReader*)> reader(redisReaderCreate(),
                                                                    redisReaderFree);
  void* parsed = nullptr;
  redisReaderFeed(reader.get(), reply.data(), reply.size());
  redisReaderGetReply(reader.get(), &parsed);
  const std::unique_ptr<void, void (*)(void*)> owned(parsed, freeReplyObject);

  std::vector<Described> commands;
  const Node entries(static_cast<const redisReply*>(parsed));
  for (size_t i = 0; i < entries.size(); ++i) {
    const Node entry = entries.at(i);
    if (entry.at(0).text().empty()) continue;
    commands.push_back(describe(entry));
    for (size_t sub = 0; sub < entry.at(9).size(); ++sub)
      commands.push_back(describe(entry.at(9).at(sub)));
  }
  return commands;
}

}  // namespace heatsink::command
