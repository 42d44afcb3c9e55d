#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

#include "heatsink/base/pool.h"
#include "heatsink/command/spec.h"
#include "heatsink/resp/request.h"

namespace heatsink::command {

// Longer commands are counted by name and key, so that what is kept of each stays small.
constexpr size_t kMaxCachedBytes = size_t{16} << 10;

// A request whose command is known, with its keys found. It borrows the request.
// If the arguments are too malformed to show their keys it has none, and Redis will say why.
class Call {
 public:
  // The spec must accept the number of arguments.
  Call(const Spec& spec, const resp::Request& request) : spec_(spec), request_(request) {
    if (spec.keys.kind == KeySpec::Kind::kRange && spec.keys.first == spec.keys.last &&
        spec.keys.first < std::ssize(request.args)) {
      first_ = spec.keys.first;
      count_ = 1;
    } else {
      find_keys();
    }
  }

  const Spec& spec() const { return spec_; }
  const resp::Request& request() const { return request_; }

  size_t key_count() const { return count_; }
  size_t key_position(size_t i) const {
    if (i == 0) return first_;
    return listed_.empty() ? second_ + (i - 1) * step_ : listed_[i];
  }
  std::string_view key(size_t i) const { return request_.args[key_position(i)]; }

  bool is_cacheable() const {
    return spec_.effect == Effect::kPureRead && request_.bytes.size() <= kMaxCachedBytes;
  }
  // The track that it needs.
  resp::Track track() const {
    return has_options_that_pick_track() && is_set_with_get() ? resp::Track::kMixed : spec_.track;
  }
  bool has_options_that_pick_track() const {
    return spec_.track == resp::Track::kWrites && request_.args.size() > 3;
  }
  // Whether any sharding can run it as it is. Most calls are of this kind.
  bool names_just_one_key() const { return count_ == 1 && !spec_.has(kReachesFurther); }

  // Whether the call means the same if each shard is sent just its own keys.
  bool splits() const { return spec_.splits() && (has_only_keys() || has_splittable_options()); }
  // Whether the arguments are nothing but keys, each followed by the same number of values.
  bool has_only_keys() const {
    return spec_.keys.kind == KeySpec::Kind::kRange && spec_.keys.first == 1 &&
           spec_.keys.last == -1;
  }
  // If it splits(): the arguments behind its last key and that key's values.
  std::span<const std::string_view> trailing_options() const {
    return request_.args.subspan(
        std::min(request_.args.size(), key_position(count_ - 1) + spec_.keys.step));
  }
  // If it splits(): the position of the argument that holds the number of keys, or 0.
  size_t key_count_position() const;

  // Whether, with these arguments, Redis may hold the reply back until something happens.
  bool blocks() const { return blocks_; }
  // Whether its reply may wait for something other than Redis's work on the requests in its queue.
  bool may_take_any_time() const {
    return blocks_ || spec_.has(kAdmin) || spec_.needs_own_connection();
  }
  // The patterns after SORT's BY and GET that stand for keys: '*' is replaced by each element.
  PoolVector<std::string_view> key_patterns() const;
  // The database that MOVE or COPY puts its last key in, if it names one.
  std::optional<int> destination_db() const;

 private:
  bool is_set_with_get() const;
  bool has_splittable_options() const;
  void find_keys();
  void add_keys(size_t first, size_t count, size_t step = 1);
  void find_counted_keys();
  void find_stream_keys();
  void find_geo_destination();
  void find_debug_key();
  void search(const KeySearch& how);

  const Spec& spec_;
  const resp::Request& request_;
  // One key anywhere, and the others evenly spaced, covers every command in the table.
  uint32_t first_ = 0;
  uint32_t second_ = 0;
  uint32_t step_ = 1;
  uint32_t count_ = 0;
  // The keys' positions, where a learned command's keys don't fit that pattern.
  PoolVector<uint32_t> listed_;
  bool blocks_ = spec_.has(kMayBlock);
};

}  // namespace heatsink::command
