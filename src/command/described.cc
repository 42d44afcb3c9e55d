#include "heatsink/command/described.h"

#include <algorithm>
#include <array>

#include "heatsink/base/text.h"
#include "heatsink/resp/tree.h"

namespace heatsink::command {
namespace {

using resp::Node;

// Clamps a position or a count of arguments, so that sums of them can't overflow.
int16_t small(Node number) {
  return static_cast<int16_t>(std::clamp<int64_t>(number.integer(), -9999, 9999));
}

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
    searches.push_back({.keyword = to_lower(begin.field("keyword").text()),
                        .start = small(begin.field(begin_type == "index" ? "index" : "startfrom")),
                        .counted = find_type == "keynum",
                        .count_at = small(find.field("keynumidx")),
                        .first_key = small(find.field("firstkey")),
                        .last_key = small(find.field("lastkey")),
                        .limit = small(find.field("limit")),
                        .step = std::max<int16_t>(small(find.field("keystep")), 1)});
  }
  return complete;
}

void read_keys(Node entry, Described& command) {
  Spec& spec = command.spec;
  if (small(entry.at(3)) > 0) {
    spec.keys = {KeySpec::Kind::kRange, small(entry.at(3)), small(entry.at(4)),
                 std::max<int16_t>(small(entry.at(5)), 1)};
  }
  if (!entry.at(2).lists("movablekeys")) return;
  if (!read_searches(entry.at(8), command.searches)) spec.flags |= kHiddenKeys;
  if (!command.searches.empty())
    spec.keys = {.kind = KeySpec::Kind::kSearches,
                 .step = static_cast<int16_t>(command.searches.front().step)};
}

// The tips say how a cluster's client should spread the command, and merge the replies.
Route route_by_tips(Node tips, const Spec& spec, size_t search_count) {
  bool has_merge = false;
  for (size_t i = 0; i < tips.size(); ++i)
    has_merge |= tips.at(i).text().starts_with("response_policy:");
  const auto by_merge = [&](Route all_succeeded, Route sum, Route plain, Route otherwise) {
    if (tips.lists("response_policy:all_succeeded")) return all_succeeded;
    if (tips.lists("response_policy:agg_sum")) return sum;
    return has_merge ? otherwise : plain;
  };
  using enum Route;
  if (spec.keys.kind == KeySpec::Kind::kNone) {
    const bool for_all =
        tips.lists("request_policy:all_shards") || tips.lists("request_policy:all_nodes");
    if (!for_all) return kOnlyShard;
    return tips.lists("response_policy:agg_min")
               ? kAllShardsLowest
               : by_merge(kAllShards, kAllShardsSum, kAllShardsList, kOnlyShard);
  }
  const bool splits = tips.lists("request_policy:multi_shard") && search_count <= 1 &&
                      !spec.has(kHiddenKeys) && !spec.has(kMayBlock);
  return splits ? by_merge(kSplitAllOk, kSplitSum, kSplitValues, kByKeys) : kByKeys;
}

// Redis doesn't say which of a module's commands use a thread. So any may, except those that it
// calls fast, and those of the bundled modules that are known to have no threads.
bool may_use_thread(std::string_view name, Node flags) {
  constexpr std::array kWithoutThreads{"json.", "bf.", "cf.", "cms.", "topk.", "tdigest."};
  const bool is_on_one_series = name.starts_with("ts.") && !name.starts_with("ts.mr") &&
                                name != "ts.mget" && name != "ts.queryindex";
  return flags.lists("module") && !flags.lists("fast") && !is_on_one_series &&
         std::ranges::none_of(kWithoutThreads,
                              [name](const char* prefix) { return name.starts_with(prefix); });
}

Described describe(Node entry) {
  const Node flags = entry.at(2);
  Described command{to_lower(entry.at(0).text())};
  Spec& spec = command.spec;
  spec.arity = small(entry.at(1)) != 0 ? small(entry.at(1)) : -1;
  spec.effect = flags.lists("readonly") ? Effect::kRead : Effect::kWrite;
  read_keys(entry, command);
  const bool keyless = spec.keys.kind == KeySpec::Kind::kNone;

  if (flags.lists("blocking") || entry.at(6).lists("@blocking")) spec.flags |= kMayBlock;
  if (flags.lists("module") || entry.at(6).lists("@scripting")) spec.flags |= kRunsCode;
  if (flags.lists("fast")) spec.flags |= kQuick;
  if (may_use_thread(command.name, flags)) spec.flags |= kMayUseThread;
  if (flags.lists("write") && !flags.lists("denyoom"))
    spec.flags |= kGivesData;  // Such as HGETDEL.
  if (flags.lists("no_multi")) spec.flags |= kNotInMulti;
  spec.route = route_by_tips(entry.at(7), spec, command.searches.size());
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
  const resp::Tree tree(reply);
  std::vector<Described> commands;
  const Node entries = tree.root();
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
