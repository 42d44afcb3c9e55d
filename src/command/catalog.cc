#include "heatsink/command/catalog.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "heatsink/base/text.h"
#include "heatsink/command/table.h"
#include "heatsink/resp/encode.h"

namespace heatsink::command {
namespace {

constexpr size_t kSlots = 4096;
constexpr size_t kQuotedBytes = 128;

// Packs a name's first and last four bytes. With its length, they identify a name of up to eight.
uint64_t ends_of(std::string_view name) {
  const auto byte = [name](size_t at) -> uint64_t { return static_cast<uint8_t>(name[at]); };
  if (name.size() < 4) return byte(0) | byte(name.size() / 2) << 8 | byte(name.size() - 1) << 16;
  std::array<uint32_t, 2> ends{};
  std::memcpy(ends.data(), name.data(), 4);
  std::memcpy(&ends[1], name.end() - 4, 4);
  return ends[0] | uint64_t{ends[1]} << 32;
}

size_t first_slot(uint64_t ends) {
  return ((ends | 0x2020202020202020) * 0x9e3779b97f4a7c15 >> 52) % kSlots;
}

resp::Track track_for(const Spec& spec) {
  using enum resp::Track;
  if (!spec.is_remote()) return kAside;
  if (spec.route == Route::kPublish) return kWrites;  // Redis pauses it, as it is replicated.
  if (spec.changes_keys()) return spec.has(kRunsCode) || spec.has(kGivesData) ? kMixed : kWrites;
  const bool changes_server = spec.route == Route::kAllShards ||
                              spec.route == Route::kScriptFlush || spec.route == Route::kScriptLoad;
  return changes_server && !spec.only_reads() ? kMixed : kReads;
}

}  // namespace

Catalog::Catalog()
    : builtin_(builtin_commands().begin(), builtin_commands().end()), slots_(kSlots) {
  for (Spec& spec : builtin_) add(spec);
}

void Catalog::add(Spec& spec) {
  by_name_[spec.name] = &spec;
  spec.number = by_name_.size();
  spec.track = track_for(spec);
  if (counted_.size() < kCounters) {
    spec.counter = counted_.size();
    counted_.push_back(&spec);
  }
  if (spec.name.find('|') != std::string_view::npos) {
    subcommands_.push_back(&spec);
    return;
  }
  const uint64_t ends = ends_of(spec.name);
  size_t slot = first_slot(ends);
  while (slots_[slot].spec != nullptr) slot = (slot + 1) % kSlots;
  slots_[slot] = {&spec, ends, ends ^ ends_of(to_upper(spec.name))};
}

void Catalog::learn(std::string_view reply) {
  for (Described& described : read_descriptions(reply)) {
    if (const auto known = by_name_.find(described.name); known != by_name_.end()) {
      // The arity is only ever widened: handlers count on the arguments that the table promises.
      Spec& spec = *known->second;
      if (spec.route == Route::kByKeys && described.spec.arity < 0)
        spec.arity = -std::abs(spec.arity);
    } else if (!described.name.empty() && by_name_.size() < kSlots / 2) {
      Described& added = learned_.emplace_back(std::move(described));
      if (claims_.contains(added.name)) added.spec = {"", added.spec.arity, Route::kOwn};
      added.spec.name = added.name;
      added.spec.keys.searches = &added.searches;
      add(added.spec);
    }
  }
  mark_cacheable();
}

void Catalog::claim(std::string_view name, int arity) {
  claims_.insert(name);
  if (arity == 0) return;
  const std::string_view container = name.substr(0, name.find('|'));
  if (container != name && !by_name_.contains(container))
    add(claimed_.emplace_back(Spec{container, -2, Route::kContainer}));
  add(claimed_.emplace_back(Spec{name, arity, Route::kOwn}));
}

void Catalog::set_cacheable(std::vector<std::string> names) {
  cacheable_ = std::move(names);
  mark_cacheable();
}

void Catalog::mark_cacheable() {
  for (Described& command : learned_) {
    Spec& spec = command.spec;
    if (!spec.only_reads() || (spec.route != Route::kByKeys && !spec.splits()) ||
        spec.has(kHiddenKeys))
      continue;
    const bool listed = std::ranges::find(cacheable_, command.name) != cacheable_.end();
    spec.effect = listed ? Effect::kPureRead : Effect::kRead;
  }
}

const Spec* Catalog::find_name(std::string_view name) const {
  if (name.empty()) return nullptr;
  const uint64_t ends = ends_of(name);
  for (size_t at = first_slot(ends); slots_[at].spec != nullptr; at = (at + 1) % kSlots) {
    const Slot& slot = slots_[at];
    if ((ends | slot.case_bits) == slot.ends && name.size() == slot.spec->name.size() &&
        (name.size() <= sizeof ends || equals_ignoring_case(name, slot.spec->name))) {
      return slot.spec;
    }
  }
  return nullptr;
}

[[gnu::noinline]] const Spec* Catalog::find_subcommand(const Spec& container,
                                                       std::string_view name) const {
  const size_t bar = container.name.size();
  for (const Spec* spec : subcommands_) {
    if (spec->name.starts_with(container.name) && spec->name[bar] == '|' &&
        equals_ignoring_case(name, spec->name.substr(bar + 1))) {
      return spec;
    }
  }
  return nullptr;
}

std::string Catalog::unknown_error(Args args, bool quotes_arguments) const {
  const auto quoted = [](std::string_view arg, size_t limit) {
    return concat({"'", up_to_nul(arg.substr(0, limit)), "'"});
  };
  if (find_name(args[0]) != nullptr) {
    return resp::error(concat({"ERR unknown subcommand ", quoted(args[1], kQuotedBytes), ". Try ",
                               to_upper(args[0]), " HELP."}));
  }
  std::string beginning;
  for (size_t i = 1; i < args.size() && beginning.size() < kQuotedBytes; ++i) {
    beginning += quoted(args[i], kQuotedBytes - beginning.size()) + ' ';
  }
  return resp::error(concat({"ERR unknown command ", quoted(args[0], kQuotedBytes),
                             quotes_arguments ? ", with args beginning with: " : "", beginning}));
}

std::string shown_name(const Spec& spec) {
  std::string name = to_upper(spec.name);
  std::ranges::replace(name, '|', ' ');
  return name;
}

std::string arity_error(const Spec& spec) {
  return resp::error(concat({"ERR wrong number of arguments for '", spec.name, "' command"}));
}

}  // namespace heatsink::command
