#include "heatsink/command/call.h"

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

void Call::find_keys() {
  const KeySpec& keys = spec_.keys;
  switch (keys.kind) {
    case KeySpec::Kind::kNone: break;
    case KeySpec::Kind::kRange: {
      const int64_t last = keys.last < 0 ? std::ssize(request_.args) + keys.last : keys.last;
      if (last >= keys.first) add_keys(keys.first, (last - keys.first) / keys.step + 1, keys.step);
      break;
    }
    case KeySpec::Kind::kDestinationAndCount: add_keys(1, 1); [[fallthrough]];
    case KeySpec::Kind::kCounted: find_counted_keys(); break;
    case KeySpec::Kind::kStreams: find_stream_keys(); break;
    case KeySpec::Kind::kGeoRadius: find_geo_destination(); break;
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
