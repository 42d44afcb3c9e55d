

#include "heatsink/routing/fanout/info.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <optional>
#include <vector>

#include "heatsink/base/glob.h"
#include "heatsink/base/text.h"

namespace heatsink::routing {
namespace {

enum class Combine : uint8_t {
  kFirst,
  kSum,
  kMax,
  kMin,
  kLimit,   // The sum, unless a shard has 0, which means no limit.
  kWorst,   // Any value but the healthy one wins.
  kFixed,   // Always the given value.
  kOldest,  // Of version numbers.
  kOmitted,
};

struct Combining {
  std::string_view pattern;
  Combine how;
  std::string_view value = {};  // The healthy one, or the fixed one.
};

// The first pattern that matches "Section:field" says how that field is combined.
constexpr auto kCombining = std::to_array<Combining>({
    // A client that saw a cluster would go to its nodes, or refuse to work.
    {"Server:*_mode", Combine::kFixed, "standalone"},
    {"Cluster:cluster_enabled", Combine::kFixed, "0"},
    {"Server:*_version", Combine::kOldest},
    {"Server:uptime_in_*", Combine::kMin},
    {"Replication:role", Combine::kWorst, "master"},
    // Redisson waits for this many replicas to have a lock.
    {"Replication:connected_slaves", Combine::kMin},
    {"Replication:slave[0-9]*", Combine::kOmitted},
    {"Replication:master_host", Combine::kOmitted},
    {"Replication:master_port", Combine::kOmitted},
    {"Replication:master_link_status", Combine::kWorst, "up"},
    {"Replication:master_failover_state", Combine::kWorst, "no-failover"},
    {"Replication:master_*_seconds*", Combine::kMax},
    {"Replication:master_sync_in_progress", Combine::kMax},
    {"Replication:min_slaves_good_slaves", Combine::kMin},
    {"Replication:*_repl_offset", Combine::kSum},
    {"Persistence:*_status", Combine::kWorst, "ok"},
    {"Persistence:rdb_last_save_time", Combine::kMin},
    {"Persistence:aof_enabled", Combine::kMin},
    {"Persistence:*_time_sec", Combine::kMax},
    {"Persistence:*_scheduled", Combine::kMax},
    {"Memory:maxmemory", Combine::kLimit},
    {"Memory:maxmemory_policy", Combine::kWorst, "noeviction"},
    {"Clients:maxclients", Combine::kMin},
    {"Latencystats:*", Combine::kMax},
    {"*_perc*", Combine::kMax},
    {"*ratio", Combine::kMax},
    {"*:total_system_memory", Combine::kFirst},
    {"*:client_recent_max_*", Combine::kMax},
    {"*:latest_fork_usec", Combine::kMax},
    {"*:current_*_time", Combine::kMax},
    // A subscriber or tracking client has a connection to every shard.
    {"*:pubsub*", Combine::kMax},
    {"*:tracking_clients", Combine::kMax},
    {"Persistence:*loading", Combine::kMax},
    {"Persistence:*_in_progress", Combine::kMax},
    {"Persistence:rdb_changes_since_last_save", Combine::kSum},
    {"Memory:active_defrag_running", Combine::kMax},
    {"Stats:io_threads_active", Combine::kMax},
    {"Clients:*", Combine::kSum},
    {"Memory:*", Combine::kSum},
    {"Stats:*", Combine::kSum},
    {"CPU:*", Combine::kSum},
    {"Commandstats:*", Combine::kSum},
    {"Errorstats:*", Combine::kSum},
    {"Keyspace:*", Combine::kSum},
    {"Keysizes:*", Combine::kSum},
    {"*", Combine::kFirst},
});

const Combining& combining_of(std::string_view section, std::string_view field) {
  const std::string name = concat({section, ":", field});
  return *std::ranges::find_if(
      kCombining, [&](const Combining& entry) { return glob_matches(entry.pattern, name); });
}

struct Field {
  std::string name;
  std::string value;
};
using Fields = std::vector<Field>;

struct Section {
  std::string name;
  Fields fields;
};

template <typename Named>
Named& named(std::vector<Named>& all, std::string_view name) {
  const auto found = std::ranges::find(all, name, &Named::name);
  return found != all.end() ? *found : all.emplace_back(Named{std::string(name)});
}

std::optional<double> to_number(std::string_view text) {
  double number = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && stop == text.end() ? std::optional(number) : std::nullopt;
}

// With as many decimals as `model` has.
std::string format_like(std::string_view model, double number) {
  const size_t point = model.find('.');
  const int decimals =
      point == std::string_view::npos ? 0 : static_cast<int>(model.size() - point - 1);
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "%.*f", decimals, number);
  return text.data();
}

Fields split_list(std::string_view list) {
  Fields items;
  while (!list.empty()) {
    std::string_view item = take_until(list, ",");
    const std::string_view name = take_until(item, "=");
    items.push_back({std::string(name), std::string(item)});
  }
  return items;
}

// Values such as "keys=3,expires=1,avg_ttl=20".
std::string combine_lists(Combine how, std::string_view first, std::string_view second) {
  Fields ours = split_list(first);
  Fields theirs = split_list(second);
  for (const Field& item : theirs) named(ours, item.name);
  const auto amount = [](Fields& items, std::string_view name) {
    const auto item = std::ranges::find(items, name, &Field::name);
    return item == items.end() ? 0 : to_number(item->value).value_or(0);
  };
  std::string sum;
  for (const Field& item : ours) {
    double total = amount(ours, item.name) + amount(theirs, item.name);
    if (how == Combine::kMax) total = std::max(amount(ours, item.name), amount(theirs, item.name));
    if (item.name == "avg_ttl" || item.name == "usec_per_call") {
      const std::string_view weight = item.name == "avg_ttl" ? "expires" : "calls";
      total = (amount(ours, item.name) * amount(ours, weight) +
               amount(theirs, item.name) * amount(theirs, weight)) /
              std::max(1.0, amount(ours, weight) + amount(theirs, weight));
    }
    sum += concat({sum.empty() ? "" : ",", item.name, "=", format_like(item.value, total)});
  }
  return sum;
}

std::string combine(const Combining& rule, const std::string& ours, std::string_view theirs) {
  using enum Combine;
  if (rule.how == kFirst || rule.how == kFixed) return ours;
  if (rule.how == kWorst) return ours == rule.value ? std::string(theirs) : ours;
  if (rule.how == kOldest)
    return strverscmp(ours.c_str(), std::string(theirs).c_str()) <= 0 ? ours : std::string(theirs);
  if (ours.find('=') != std::string::npos) return combine_lists(rule.how, ours, theirs);
  const auto amount = [](std::string_view text) { return to_number(take_until(text, "%")); };
  const std::optional<double> left = amount(ours);
  const std::optional<double> right = amount(theirs);
  if (!left || !right) return ours;
  if (rule.how == kMax || rule.how == kMin)
    return (*left < *right) == (rule.how == kMax) ? std::string(theirs) : ours;
  return format_like(ours, rule.how == kLimit && *left * *right == 0 ? 0 : *left + *right);
}

// The classes of keyspace event that both shards announce.
std::string common_events(std::string_view first, std::string_view second) {
  const auto spelled_out = [](std::string_view classes) {
    return concat({classes, classes.find('A') != std::string_view::npos ? "g$lshzxetd" : ""});
  };
  const std::string theirs = spelled_out(second);
  const bool both_have_all =
      first.find('A') != std::string_view::npos && theirs.find('A') != std::string::npos;
  std::string common = both_have_all ? std::string(first) : spelled_out(first);
  std::erase_if(common, [&](char c) { return theirs.find(c) == std::string::npos; });
  return common;
}

std::string human_bytes(double bytes) {
  if (bytes < 1024) return format_like("0", bytes) + 'B';
  size_t unit = 0;
  for (; bytes >= 1024 && unit < 5; ++unit) bytes /= 1024;
  return format_like("0.00", bytes) + "BKMGTP"[unit];
}

void add_text(std::vector<Section>& sections, std::string_view text, bool is_first) {
  Section* section = nullptr;
  while (!text.empty()) {
    std::string_view line = take_until(text, "\r\n");
    if (line.starts_with("# ")) section = &named(sections, line.substr(2));
    if (line.empty() || line.starts_with('#') || section == nullptr) continue;
    const std::string_view name = take_until(line, ":");
    const Combining& rule = combining_of(section->name, name);
    if (rule.how == Combine::kOmitted) continue;
    const auto known = std::ranges::find(section->fields, name, &Field::name);
    if (is_first || known == section->fields.end()) {
      section->fields.push_back(
          {std::string(name), std::string(rule.how == Combine::kFixed ? rule.value : line)});
    } else {
      known->value = combine(rule, known->value, line);
    }
  }
}

}  // namespace

std::string merge_info(std::span<const std::string_view> texts) {
  std::vector<Section> sections;
  for (const std::string_view& text : texts) add_text(sections, text, &text == texts.data());

  std::string merged;
  for (const Section& section : sections) {
    merged += concat({merged.empty() ? "" : "\r\n", "# ", section.name, "\r\n"});
    const Field* previous = nullptr;
    for (const Field& field : section.fields) {
      const bool restates = previous != nullptr && field.name == previous->name + "_human";
      merged += concat(
          {field.name, ":",
           restates ? human_bytes(to_number(previous->value).value_or(0)) : field.value, "\r\n"});
      previous = &field;
    }
  }
  return merged;
}

std::string merge_parameter(std::string_view name, std::string_view first,
                            std::string_view second) {
  if (name == "cluster-enabled") return "no";
  if (name == "replicaof" || name == "slaveof") return "";
  if (name == "notify-keyspace-events") return common_events(first, second);
  const std::string ours(first);
  if (name == "databases") return combine({name, Combine::kMin}, ours, second);
  if (name == "maxmemory-policy")
    return combine({name, Combine::kWorst, "noeviction"}, ours, second);
  if (name == "appendonly") return combine({name, Combine::kWorst, "yes"}, ours, second);
  return name == "save" && second.empty() ? "" : ours;
}

}  // namespace heatsink::routing
