#pragma once

// heatsink --analyze: what would heatsink do with the traffic in a capture? It opens no connection.
// docs/forecast.md describes the report.

#include <json/json.h>

#include <deque>
#include <map>

#include "heatsink/base/lru_map.h"
#include "heatsink/command/catalog.h"
#include "heatsink/forecast/paper_topology.h"
#include "heatsink/forecast/refusals.h"
#include "heatsink/forecast/stampede_traces.h"
#include "heatsink/forecast/tally.h"
#include "heatsink/forecast/trial.h"

namespace heatsink::forecast {

class Forecast {
 public:
  // `start` is the time of the first line.
  Forecast(const config::Config& config, Time start);

  void take(const Line& line);
  Json::Value report(const Capture& capture);

 private:
  // One set of settings to try: the conf file's own, or those with some changes.
  struct Option {
    Option(Json::Value its_changes, std::string its_price, const config::Config& config,
           const Forecast& forecast)
        : changes(std::move(its_changes)),
          price(std::move(its_price)),
          trial(config, forecast.catalog_, forecast.topology_.get(), forecast.start_) {}

    uint64_t reached_redis() const { return sent + trial.sent_after_all(); }

    Json::Value changes;
    std::string price;
    Trial trial;
    uint64_t sent = 0;
  };

  void add_options();
  const command::Spec* spec_of(command::Args args);
  Connection& connection_of(const Line& line);
  static void follow(const Line& line, const command::Call& call, Connection& connection);
  bool run(const Line& line, const command::Call& call, Connection& from);
  void count(const Line& line, const command::Call& call, const Connection& from, bool is_sent);
  void list_key(const report::Label& label);
  void tick(Time now);
  Json::Value suggestions() const;
  Json::Value unknowns(const Capture& capture) const;

  const config::Config& config_;
  Time start_;
  Time now_ = start_;
  Time tick_at_ = start_ + hot::kSliceLength;
  command::Catalog catalog_;
  std::map<std::string, command::Spec> guessed_;  // Guessed specs of commands that the table lacks.
  PaperTopology topology_{config_};
  std::deque<Option> options_;  // The first has no changes.
  LruMap<Connection> connections_;
  Refusals refusals_{config_, topology_.get()};
  StampedeTraces stampedes_;
  hot::PrefixFinder prefix_finder_;
  Tally keys_;
  Tally senders_;
  Tally prefixes_;
  uint64_t requests_ = 0;
  // These three describe the last line's pipeline. The first is the id of its connection.
  uint64_t pipeline_of_ = 0;
  size_t pipeline_length_ = 0;
  Time pipeline_may_go_on_until_;
};

}  // namespace heatsink::forecast
