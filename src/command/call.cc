#include "heatsink/command/call.h"

#include <algorithm>

#include "heatsink/base/text.h"

namespace heatsink::command {
namespace {

// Calls `visit(option, position of its value)` for each of SORT's options that has one.
template <typename Visit>
void visit_sort_options(std::span<const std::string_view> args, Visit visit) {
  for (size_t i = 2; i + 1 < args.size(); ++i) {
    if (is_option(args[i], "limit")) {
      i += 2;
    } else if (is_option(args[i], "by") || is_option(args[i], "get") ||
               is_option(args[i], "store")) {
      visit(args[i], i + 1);
      ++i;
    }
  }
}

}  // namespace

void Call::add_keys(size_t first, size_t count, size_t step) {
  if (count == 0) return;
  if (count_ == 0) {
    first_ = first;
    second_ = first + step;
  } else {
    second_ = first;
  }
  step_ = step;
  count_ += count;
}

[[gnu::noinline]] void Call::find_keys() {
  const KeySpec& keys = spec_.keys;
  switch (keys.kind) {
    case KeySpec::Kind::kNone: break;
    case KeySpec::Kind::kRange: {
      const int64_t size = std::ssize(request_.args);
      const int64_t last =
          keys.last < 0 ? size + keys.last : std::min<int64_t>(keys.last, size - 1);
      if (last >= keys.first) add_keys(keys.first, (last - keys.first) / keys.step + 1, keys.step);
      break;
    }
    case KeySpec::Kind::kDestinationAndCount: add_keys(1, 1); [[fallthrough]];
    case KeySpec::Kind::kCounted: find_counted_keys(); break;
    case KeySpec::Kind::kStreams: find_stream_keys(); break;
    case KeySpec::Kind::kGeoRadius: find_geo_destination(); break;
    case KeySpec::Kind::kDebug: find_debug_key(); break;
    case KeySpec::Kind::kSearches:
      for (const KeySearch& how : *keys.searches) search(how);
      count_ = listed_.size();
      if (count_ > 0) first_ = listed_.front();
      break;
    case KeySpec::Kind::kSort: {
      size_t destination = 0;  // The last STORE wins.
      visit_sort_options(request_.args, [&](std::string_view option, size_t value) {
        if (is_option(option, "store") && spec_.changes_keys()) destination = value;
      });
      add_keys(1, 1);
      if (destination != 0) add_keys(destination, 1);
      break;
    }
  }
}

void Call::find_counted_keys() {
  const size_t at = spec_.keys.first;
  const int64_t count = parse_integer(request_.args[at]).value_or(0);
  if (count > 0 && static_cast<size_t>(count) < request_.args.size() - at) add_keys(at + 1, count);
}

// Options are walked, not searched: a group or a stream may be called STREAMS or BLOCK.
void Call::find_stream_keys() {
  const auto args = request_.args;
  blocks_ = false;
  for (size_t i = 1; i < args.size(); ++i) {
    if (is_option(args[i], "streams")) {
      const size_t rest = args.size() - i - 1;
      if (rest % 2 == 0) add_keys(i + 1, rest / 2);
      return;
    }
    if (is_option(args[i], "block")) {
      blocks_ = true;
      ++i;
    } else if (is_option(args[i], "group")) {
      i += 2;
    } else if (is_option(args[i], "count")) {
      ++i;
    }
  }
}

void Call::find_geo_destination() {
  const auto args = request_.args;
  size_t destination = 0;
  for (size_t i = spec_.keys.first; i + 1 < args.size(); ++i) {
    if (is_option(args[i], "store") || is_option(args[i], "storedist")) destination = ++i;
  }
  add_keys(1, 1);
  if (destination != 0) add_keys(destination, 1);
}

void Call::find_debug_key() {
  for (const char* name : {"object", "sdslen", "listpack", "quicklist", "htstats-key"}) {
    if (request_.args.size() > 2 && is_option(request_.args[1], name)) add_keys(2, 1);
  }
}

void Call::search(const KeySearch& how) {
  const auto args = request_.args;
  const int64_t size = std::ssize(args);
  int64_t first = how.start;
  if (!how.keyword.empty()) {
    first = how.start < 0 ? size + how.start : std::max<int64_t>(how.start, 1);
    while (first > 0 && first < size && !is_option(args[first], how.keyword))
      first += how.start < 0 ? -1 : 1;
    if (first++ <= 0) return;
  }
  int64_t last = first + how.last_key;
  if (how.counted) {
    const int64_t at = first + how.count_at;
    if (at <= 0 || at >= size) return;
    first += how.first_key;
    last =
        first + (std::clamp<int64_t>(parse_integer(args[at]).value_or(0), 0, size) - 1) * how.step;
  } else if (how.last_key < 0) {
    last += (size - first) / std::max<int64_t>(how.limit, 1);
  }
  for (int64_t at = first; at > 0 && at <= last && at < size; at += how.step) listed_.push_back(at);
}

size_t Call::key_count_position() const {
  if (spec_.keys.kind != KeySpec::Kind::kSearches) return 0;
  const KeySearch& how = spec_.keys.searches->front();
  return how.counted ? how.start + how.count_at : 0;
}

[[gnu::noinline]] bool Call::is_set_with_get() const {
  return spec_.name == "set" &&
         std::ranges::any_of(request_.args.subspan(3),
                             [](std::string_view option) { return is_option(option, "get"); });
}

// A condition such as NX is about all the keys at once, and so is an error in their number.
bool Call::has_splittable_options() const {
  const auto args = request_.args;
  if (count_ == 0 || key_position(count_ - 1) + spec_.keys.step > args.size()) return false;
  if (const size_t at = key_count_position(); at != 0 && parse_integer(args[at]) != count_)
    return false;
  return std::ranges::none_of(trailing_options(), [](std::string_view option) {
    return is_option(option, "nx") || is_option(option, "xx");
  });
}

std::optional<int> Call::destination_db() const {
  const auto args = request_.args;
  std::optional<int64_t> db;
  if (spec_.name == "move") db = parse_integer(args[2]);
  for (size_t i = 3; spec_.name == "copy" && i + 1 < args.size(); ++i) {
    if (is_option(args[i], "db")) db = parse_integer(args[++i]);
  }
  return db ? std::optional(static_cast<int>(*db)) : std::nullopt;
}

PoolVector<std::string_view> Call::key_patterns() const {
  PoolVector<std::string_view> patterns;
  if (spec_.keys.kind != KeySpec::Kind::kSort) return patterns;
  visit_sort_options(request_.args, [&](std::string_view option, size_t value) {
    const std::string_view pattern = request_.args[value];
    if (!is_option(option, "store") && up_to_nul(pattern).find('*') != std::string_view::npos) {
      patterns.push_back(pattern);
    }
  });
  return patterns;
}

}  // namespace heatsink::command
