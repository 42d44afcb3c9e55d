#pragma once

#include <array>
#include <vector>

#include "heatsink/base/time.h"
#include "heatsink/command/spec.h"
#include "heatsink/hot/cost/estimate.h"
#include "heatsink/hot/cost/job.h"
#include "heatsink/hot/request_cost.h"

// Remembers what requests cost, in fixed memory, and decides which are worth timing. It has an
// entry for each pair of a first key and a kind that was seen lately. Each kind has an entry too,
// for what it costs on a key that is new.
//
// A request that may be costly is on the *watch list*, so it is observed every time and not only
// when it is sampled.

namespace heatsink::hot {

// What one request is expected to cost.
struct Forecast : RequestCost {
  Micros turn{};               // How much of the slow lane it takes. Zero if it is cheap.
  bool is_unmeasured = false;  // A request like it is in flight, and none has been answered yet.
  bool is_costly_on_its_key = false;

  uint64_t own_id = 0;
  uint64_t kind_id = 0;
  bool is_of_kind = false;  // Its time is that of its kind, since its key has never been timed.
};

// What one request turned out to cost.
struct Finding {
  size_t bytes = 0;
  bool unanswered = false;
  bool was_timed = false;
  Duration round_trip{};
  Duration delay{};        // Its round trip, less the shortest that its shard has had.
  bool stood_out = false;  // The delay was far longer than is usual on its shard.
};

class CostBook {
 public:
  bool watches(uint64_t key_hash, const command::Spec& spec) const {
    return watched_ > 0 && (watch_list_[key_hash % kKeyPlaces] |
                            watch_list_[kKeyPlaces + spec.number % kKindPlaces]) != 0;
  }

  Forecast foresee(const Job& job, uint64_t kind, Time now);
  // The request is being sent. Returns whether to time it. A busy key's requests are timed more
  // often, since /hotkeys shows what they cost.
  bool on_sent(const Forecast& forecast, bool may_time, bool is_on_busy_key, Time now);
  void on_reply(const Forecast& forecast, const Finding& finding);
  void on_timed(const Forecast& forecast, float micros);

  // Timing adds to Redis's load, so it is paid for with a small share of all requests.
  void count_requests(uint32_t count);
  // Call it once a slice.
  void tick(Time now);

 private:
  static constexpr size_t kKeyPlaces = 8192;
  static constexpr size_t kKindPlaces = 2048;
  static constexpr size_t kSets = 4096;

  struct Entry {
    bool is_costly() const {
      return micros.mean() >= kCostlyMicros || bytes.mean() >= kCostlyBytes;
    }
    bool is_suspect() const { return micros.suspected() >= kCostlyMicros; }
    bool is_unmeasured() const { return is_out && (!bytes.is_known() || was_lost); }

    uint64_t id = 0;
    Time seen;
    Time timed;
    Estimate micros;
    Estimate bytes;
    float familiarity = 0;  // Grows as the key recurs. From 1 on, the key is worth timing.
    uint16_t place = 0;     // In the watch list.
    bool watched = false;
    bool is_out = false;  // A request has been sent, and no reply has come since.
    // The last request went unanswered, perhaps because replies were too large.
    bool was_lost = false;
    // The last reply came late enough that the request may have been costly.
    bool was_slow = false;
    // Several requests were in flight before the first reply came, as at the start of a storm. This
    // stays set until a reply is quick or a request has been timed.
    bool is_crowded = false;
    bool is_on_trial = false;  // It is crowded, and its first timing is in flight.
    uint8_t stood_out = 0;     // How many replies in a row were far slower than usual.
    // For a kind: the last request that proved costly had a large reply.
    bool was_timed_large = false;
    // For a kind: one cheap request makes us doubt that the kind is costly. This counts the costly
    // ones still needed before a new key is assumed costly again. Without it, one storm of large
    // GETs would put all GETs in the slow lane.
    uint8_t doubts = 0;
  };

  Entry* find(uint64_t id);
  Entry& find_or_add(uint64_t id, size_t place, Time now);
  bool is_worth_timing(const Entry& own, const Entry& kind, bool is_on_busy_key, Time now);
  static void weigh_doubt(Entry& kind, bool proved_costly);
  void set_watched(Entry& entry, bool watched);
  void review_watch(Entry& entry);
  static void learn_size(Entry& entry, float bytes, bool is_of_key);

  std::vector<std::array<Entry, 4>> sets_{kSets};
  std::vector<uint16_t> watch_list_ = std::vector<uint16_t>(kKeyPlaces + kKindPlaces);
  size_t watched_ = 0;
  size_t swept_ = 0;
  // How many timings can be afforded, for each reason.
  float routine_ = 16;
  float on_suspicion_ = 10;
  float for_busy_keys_ = 5;
};

}  // namespace heatsink::hot
