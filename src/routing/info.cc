#include "heatsink/routing/info.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <vector>

#include "heatsink/base/glob.h"
#include "heatsink/base/text.h"

namespace heatsink::routing {
namespace {

enum class Combine : uint8_t { kFirst, kSum, kMax };

// The first pattern that matches "Section:field" says how that field is combined.
constexpr std::array<std::pair<std::string_view, Combine>, 20> kCombining{{
    {"*_perc*", Combine::kFirst},
    {"*ratio", Combine::kFirst},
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
}};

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
std::string add_lists(std::string_view first, std::string_view second) {
  Fields ours = split_list(first);
  Fields theirs = split_list(second);
  const auto amount = [](Fields& items, std::string_view name) {
    const auto item = std::ranges::find(items, name, &Field::name);
    return item == items.end() ? 0 : to_number(item->value).value_or(0);
  };
  std::string sum;
  for (const Field& item : ours) {
    double total = amount(ours, item.name) + amount(theirs, item.name);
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

std::string combine(const std::string& full_name, const std::string& ours,
                    std::string_view theirs) {
  const auto* const rule = std::ranges::find_if(
      kCombining, [&](const auto& entry) { return glob_matches(entry.first, full_name); });
  if (rule == kCombining.end() || rule->second == Combine::kFirst) return ours;
  if (ours.find('=') != std::string::npos) return add_lists(ours, theirs);
  const std::optional<double> left = to_number(ours);
  const std::optional<double> right = to_number(theirs);
  if (!left || !right) return ours;
  return format_like(ours,
                     rule->second == Combine::kSum ? *left + *right : std::max(*left, *right));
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
    const auto known = std::ranges::find(section->fields, name, &Field::name);
    if (is_first || (known == section->fields.end() && section->name != "Replication")) {
      section->fields.push_back({std::string(name), std::string(line)});
    } else if (known != section->fields.end()) {
      known->value = combine(concat({section->name, ":", name}), known->value, line);
    }
  }
}

}  // namespace

std::string merge_info(std::span<const std::string_view> texts) {
  if (texts.size() == 1) return std::string(texts.front());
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

}  // namespace heatsink::routing
