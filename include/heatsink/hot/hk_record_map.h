#pragma once

#include <unordered_map>

#include "heatsink/base/pool.h"
#include "heatsink/config/config.h"
#include "heatsink/hot/hot_command.h"
#include "heatsink/hot/top_senders.h"
#include "heatsink/report/row_queue.h"

namespace heatsink::hot {

// A command's count in hks_map, and the time that it took to build up.
struct CountedRate {
  uint32_t requests;
  Duration over;
};

// Samples the requests of hot commands and turns them into rows for /hotkeys. It decides nothing.
class HkRecordMap {
 public:
  HkRecordMap(uint64_t seed, Time now) : random_(seed), window_start_(now) {}

  void configure(const config::Config& config, size_t capacity);

  // Returns whether this request is a sample, in which case the caller reports more about it
  // through the next two calls. A request is a `hit` only if it has its reply at once: one that
  // waits for another's may yet get an error.
  bool observe(HotCommand& command, bool hit, Time now) {
    count_unsampled(command, now);
    command.outcomes.add(Outcome::kHit, hit ? 1 : 0);
    random_ = random_ * 6364136223846793005U + 1442695040888963407U;
    return random_ >> 32 < sample_below_ && add_sample(command, now);
  }
  static void count_unsampled(HotCommand& command, Time now) {
    command.outcomes.add(Outcome::kAsked);
    command.last_seen = now;
  }
  void add_sender(uint64_t command_id, const Sender& sender, size_t request_bytes);
  void add_reply(uint64_t command_id, Duration latency, size_t reply_bytes);

  // Makes a row at once if the command is newly hot, or its last row is no longer true.
  void report_news(HotCommand& command, CountedRate rate, report::RowQueue& queue);

  // To close a window: begin, stamp each command that is hot, and go on until that returns false.
  // What is sampled meanwhile is the next window's.
  bool window_is_over(Time now) const { return now - window_start_ >= window_length_; }
  bool is_closing() const { return closing_; }
  void begin_closing();
  void stamp(HotCommand& command, CountedRate rate, Time now, report::RowQueue& queue);
  bool go_on_closing(Time now);

  uint64_t window() const { return window_; }
  uint64_t dropped() const { return dropped_; }

 private:
  struct Record {
    report::HotRow row;
    TopSenders senders;
    Time from;
    Time last_sampled;
  };

  bool add_sample(const HotCommand& command, Time now);
  report::HotRow counted_row(const HotCommand& command, CountedRate rate) const;
  report::HotRow sampled_row(const Record& record, Time now) const;
  void publish_if_news(HotCommand& command, CountedRate rate, bool was_asked,
                       report::RowQueue& queue) const;

  using Records = std::unordered_map<uint64_t, Record, std::hash<uint64_t>, std::equal_to<>,
                                     PoolAllocator<std::pair<const uint64_t, Record>>>;
  Records records_;
  Records closed_;
  bool closing_ = false;
  size_t capacity_ = 0;
  double sample_rate_ = 0;
  uint64_t sample_below_ = 0;
  uint64_t random_;
  Duration window_length_{};
  Time window_start_;
  uint64_t window_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace heatsink::hot
