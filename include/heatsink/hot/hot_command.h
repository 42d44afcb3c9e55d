#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "heatsink/base/shared_bytes.h"
#include "heatsink/hot/access.h"
#include "heatsink/hot/churn.h"
#include "heatsink/report/hot_row.h"

namespace heatsink::hot {

// Longer commands are counted by name and key, so that what is kept of each stays small.
constexpr size_t kMaxCachedCommandBytes = size_t{16} << 10;

inline bool is_cacheable(const command::Call& call) {
  return call.spec().effect == command::Effect::kPureRead &&
         call.request().bytes.size() <= kMaxCachedCommandBytes;
}

// A command's reply in one protocol version.
struct CachedReply {
  SharedBytes bytes;
  Ticket ticket = 0;  // Of the request that fetched it.
  Time arrived;
  Duration latency{};
  Flight* flight = nullptr;  // The newest that is out, unless it was disowned.
};

// A command whose rate has passed min_qps.
struct HotCommand {
  HotCommand(uint64_t command_id, const Access& access, std::string backend, Time now);

  // Compares the whole command: a hash alone could give one command another's reply.
  bool is(const Access& access) const {
    return spec == &access.call.spec() && db == access.lane.db &&
           arguments == access.call.request().encoded_arguments();
  }
  report::CacheState state() const;

  uint64_t id;
  const command::Spec* spec;
  int db;
  bool cacheable;
  std::string arguments;             // Encoded; kept only if it is cacheable.
  std::vector<uint64_t> key_hashes;  // Likewise; each once.
  std::shared_ptr<const report::Label> label;
  size_t reply_bytes = 0;  // Of the last reply that was seen.

  // HkcMap's.
  bool admitted = false;
  bool answered_with_error = false;
  Ticket disowned_through = 0;
  std::array<CachedReply, 2> replies;
  Churn churn;

  // HkRecordMap's.
  uint64_t unreported_requests = 0;
  uint64_t unreported_hits = 0;
  Time last_seen;
  Time last_news;                           // When it turned hot, or last changed state.
  std::optional<report::HotRow> brief_row;  // Its last row, if that covered less than a second.
  report::CacheState reported_state = report::CacheState::kCached;
};

}  // namespace heatsink::hot
