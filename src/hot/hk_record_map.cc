#include "heatsink/hot/hk_record_map.h"

#include <cmath>

namespace heatsink::hot {
namespace {

// With fewer samples the estimate is off by 10% or more, and hks_map's count serves better.
constexpr uint64_t kEnoughSamples = 100;
constexpr Duration kEnoughTime = Seconds(1);

// Whether the count differs from this rate by more than a fifth, and by more than chance would.
bool has_moved(double qps, CountedRate rate) {
  const double expected = qps * to_seconds(rate.over);
  return std::abs(rate.requests - expected) > std::max(expected / 5, 2 * std::sqrt(expected));
}

bool has_moved(double was, double is) { return std::abs(is - was) > 0.1 || (was > 0) != (is > 0); }

bool is_out_of_date(const HotCommand& command, CountedRate rate) {
  const HotCommand::Reported& was = *command.reported;
  return command.state() != was.state || has_moved(was.qps, rate) ||
         has_moved(was.hit_rate, command.outcomes.share(Outcome::kHit)) ||
         has_moved(was.error_rate, command.outcomes.share(Outcome::kError)) ||
         has_moved(was.throttled_rate, command.outcomes.share(Outcome::kThrottled));
}

void publish(HotCommand& command, report::HotRow row, report::RowQueue& queue) {
  const Outcomes& outcomes = command.outcomes;
  row.label = command.label;
  row.state = command.state();
  if (command.reported && row.state != command.reported->state)
    command.last_news = command.last_seen;
  row.reply_bytes = command.reply_bytes;
  row.request_bytes = command.request_bytes;
  row.hot_since = command.hot_since;
  row.last_seen = command.last_seen;
  row.hit_rate = outcomes.share(Outcome::kHit);
  row.error_rate = outcomes.share(Outcome::kError);
  row.throttled_rate = outcomes.share(Outcome::kThrottled);
  row.reason = command.reason;
  const double sent = 1 - row.hit_rate - row.throttled_rate - outcomes.share(Outcome::kLost);
  row.micros_per_request =
      command.micros * (std::max(sent, 0.0) + outcomes.share(Outcome::kRenewed));
  command.reported = {row.state,      row.qps(),          row.hit_rate,
                      row.error_rate, row.throttled_rate, row.observed < kEnoughTime - Millis(100)};
  queue.push(std::move(row));
}

}  // namespace

void HkRecordMap::configure(const config::Config& config, size_t capacity) {
  if (config.stats_sample_rate != sample_rate_) {
    records_.clear();  // They would be scaled wrongly.
    closed_.clear();
  }
  capacity_ = capacity;
  sample_rate_ = config.stats_sample_rate;
  sample_below_ = static_cast<uint64_t>(sample_rate_ * 0x1p32);
  window_length_ = Millis(config.stats_window_ms);
}

[[gnu::noinline]] bool HkRecordMap::add_sample(const HotCommand& command, Time now) {
  if (records_.size() >= capacity_ && !records_.contains(command.id)) {
    ++dropped_;
    return false;
  }
  const auto [entry, is_new] = records_.try_emplace(command.id);
  Record& record = entry->second;
  if (is_new) {
    record.row.id = command.id;
    record.row.label = command.label;
    record.from = now;
  }
  record.last_sampled = now;
  ++record.row.samples.requests;
  return true;
}

[[gnu::noinline]] void HkRecordMap::add_sender(uint64_t command_id, const Sender& sender,
                                               size_t request_bytes) {
  Record& record = records_.at(command_id);
  record.senders.add(sender);
  record.row.samples.request_bytes += request_bytes;
}

void HkRecordMap::add_reply(uint64_t command_id, Duration latency, size_t reply_bytes) {
  const auto entry = records_.find(command_id);
  if (entry == records_.end()) return;
  report::Samples& samples = entry->second.row.samples;
  ++samples.timed;
  samples.reply_bytes += reply_bytes;
  samples.total_latency += latency;
  samples.max_latency = std::max(samples.max_latency, latency);
}

report::HotRow HkRecordMap::counted_row(const HotCommand& command, CountedRate rate) const {
  const Records& records = closing_ ? closed_ : records_;
  const auto entry = records.find(command.id);
  return {.id = command.id,
          .label = command.label,
          .window = window_,
          .samples = entry == records.end() ? report::Samples() : entry->second.row.samples,
          .senders = entry == records.end() ? report::Senders() : entry->second.senders.top(),
          .requests = rate.requests,
          .observed = rate.over};
}

report::HotRow HkRecordMap::sampled_row(const Record& record, Time now) const {
  report::HotRow row = record.row;
  row.window = window_;
  row.requests = row.samples.requests;
  row.share = sample_rate_;
  row.senders = record.senders.top();
  // The time after a burst doesn't dilute its rate, but one shorter than a second counts as that.
  row.observed = std::max({record.last_sampled - record.from,
                           std::min(now - record.from, kEnoughTime), Duration(Millis(100))});
  return row;
}

void HkRecordMap::report_news(HotCommand& command, CountedRate rate, report::RowQueue& queue) {
  publish_if_news(command, rate, command.outcomes.turn(), queue);
}

void HkRecordMap::publish_if_news(HotCommand& command, CountedRate rate, bool was_asked,
                                  report::RowQueue& queue) const {
  const bool is_hot = rate.requests > command.min_qps_here;
  if (command.reported && 2 * rate.requests <= command.min_qps_here) {
    command.reported.reset();
    return queue.push({.id = command.id, .has_cooled = true});
  }
  if (!command.reported && !is_hot) {
    // A prewarmed command is cached before it turns hot.
    if (command.prewarmed) command.hot_since = command.last_news = command.last_seen;
    return;
  }
  if (command.reported && !was_asked) {
    // After a burst, what stays on show is how many came within the second, and not their rate.
    if (command.reported->is_brief)
      publish(command, counted_row(command, {rate.requests, kEnoughTime}), queue);
    return;
  }
  // Until a window has told its rate, a command's row follows its count.
  const bool is_young = is_hot && window_start_ - command.last_news < kEnoughTime;
  if (!command.reported || is_young || is_out_of_date(command, rate))
    publish(command, counted_row(command, rate), queue);
}

void HkRecordMap::begin_closing() {
  closing_ = true;
  closed_.swap(records_);
}

void HkRecordMap::stamp(HotCommand& command, CountedRate rate, Time now, report::RowQueue& queue) {
  const bool was_asked = command.outcomes.turn();
  const auto entry = closed_.find(command.id);
  if (rate.requests > 0 && rate.requests >= 0.9 * command.min_qps_here &&
      command.last_seen >= window_start_) {
    const bool has_samples =
        entry != closed_.end() && entry->second.row.samples.requests >= kEnoughSamples;
    // The window's average is used only if the last second's count agrees with it.
    const bool is_steady = has_samples && !has_moved(sampled_row(entry->second, now).qps(), rate);
    publish(command, is_steady ? sampled_row(entry->second, now) : counted_row(command, rate),
            queue);
  } else {
    publish_if_news(command, rate, was_asked, queue);
  }
  if (entry != closed_.end()) closed_.erase(entry);
}

bool HkRecordMap::go_on_closing(Time now) {
  if (!closed_.empty()) {
    closed_.erase(closed_.begin());  // What is left cooled during the window.
    return true;
  }
  // Keeps in step when a timer is late, and skips windows only after a stall.
  window_start_ += (now - window_start_) / window_length_ * window_length_;
  ++window_;
  return closing_ = false;
}

}  // namespace heatsink::hot
