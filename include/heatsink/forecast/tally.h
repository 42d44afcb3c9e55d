#pragma once

#include <json/json.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>
#include <vector>

#include "heatsink/base/time.h"

namespace heatsink::forecast {

inline double percent_of(uint64_t part, uint64_t whole) {
  return std::round(1000.0 * static_cast<double>(part) /
                    static_cast<double>(std::max<uint64_t>(whole, 1))) /
         10;
}

// Counts the requests of keys, senders or prefixes. When it is full, it forgets its lighter half.
class Tally {
 public:
  struct Row {
    void add(bool is_sent, Time now) {
      if (now - second_began >= Seconds(1)) {
        peak = std::max(peak, std::exchange(in_second, 0));
        second_began = now;
      }
      ++in_second;
      ++requests;
      sent += is_sent ? 1 : 0;
      last = now;
    }
    // The rate in its busiest second. Until it has had a whole second, the rate so far.
    double qps() const {
      const double seconds = peak > 0 ? 1 : std::clamp(to_seconds(last - second_began), 0.1, 1.0);
      return std::round(static_cast<double>(std::max(peak, in_second)) / seconds);
    }

    Json::Value name;  // The JSON fields that name the key, sender or prefix.
    uint64_t requests = 0;
    uint64_t sent = 0;
    uint64_t peak = 0;
    uint64_t in_second = 0;
    Time second_began = {};
    Time last = {};
  };

  Row* find(uint64_t id) {
    const auto found = rows_.find(id);
    return found != rows_.end() ? &found->second : nullptr;
  }
  Row& add(uint64_t id, Json::Value name) {
    if (rows_.size() == kMostRows) {
      const std::vector<std::pair<uint64_t, uint64_t>> ranks = ranked();
      for (size_t i = kMostRows / 2; i < kMostRows; ++i) rows_.erase(ranks[i].second);
    }
    return rows_[id] = {std::move(name)};
  }
  // Lists the entries, the heaviest first.
  Json::Value rows(size_t most) const {
    Json::Value list(Json::arrayValue);
    for (const auto& [requests, id] : ranked()) {
      if (list.size() == most || requests == 0) break;
      const Row& row = rows_.at(id);
      Json::Value& item = list.append(row.name);
      item["requests"] = requests;
      item["qps"] = static_cast<Json::UInt64>(row.qps());
      item["redis_percent"] = percent_of(row.sent, requests);
    }
    return list;
  }

 private:
  static constexpr size_t kMostRows = 4096;

  std::vector<std::pair<uint64_t, uint64_t>> ranked() const {
    std::vector<std::pair<uint64_t, uint64_t>> ranks;
    ranks.reserve(rows_.size());
    for (const auto& [id, row] : rows_) ranks.emplace_back(row.requests, id);
    std::ranges::sort(ranks, std::greater());
    return ranks;
  }

  std::unordered_map<uint64_t, Row> rows_;
};

}  // namespace heatsink::forecast
