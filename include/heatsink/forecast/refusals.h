#pragma once

// Finds the commands that heatsink would refuse, and the setting that would allow each.

#include <json/json.h>

#include <map>

#include "heatsink/forecast/capture.h"
#include "heatsink/forecast/connection.h"
#include "heatsink/hot/cost/prefix_finder.h"
#include "heatsink/resp/owned_request.h"
#include "heatsink/routing/topology/topology.h"

namespace heatsink::forecast {

class Refusals {
 public:
  Refusals(const config::Config& config, const routing::Topology& topology)
      : config_(config), topology_(topology) {}

  // Returns whether the call is refused. Call it before the call changes its connection.
  bool check(const Line& line, const command::Call& call, Connection& from);
  // Checks a command that the latest script ran.
  void check_within_script(const Line& line, const command::Call& call);
  void note_throttled(const Line& line, const command::Call& call);
  // Lists the refusals, the most frequent first.
  Json::Value rows() const;

 private:
  struct Row {
    uint64_t count = 0;
    uint64_t first_line = 0;
    int db = 0;
    Json::Value setting;
    std::string remedy;
    std::set<std::string> patterns;  // Key patterns that a rule could keep on one shard.
  };

  Row& add(const Line& line, std::string command, std::string_view reason);
  bool refuse(const Line& line, const command::Call& call, std::string_view reason,
              std::string_view setting, std::string remedy = "");
  bool check_alone(const Line& line, const command::Call& call, const Connection& from);
  bool check_transaction(const Line& line, const command::Call& call, Connection& from);
  void spread(KeySpread& keys, const command::Call& call, int db);
  void add_apart(const Line& line, std::string command, std::string_view reason,
                 const KeySpread& keys);
  void offer_rules(const Row& row, Json::Value& item) const;

  const config::Config& config_;
  const routing::Topology& topology_;
  hot::PrefixFinder prefixes_;
  std::map<std::pair<std::string, std::string_view>, Row> rows_;  // By command and reason.
  // The request of the latest script.
  std::optional<resp::OwnedRequest> script_;
  const command::Spec* script_spec_ = nullptr;
  std::optional<KeySpread> script_keys_;
  bool is_script_listed_ = false;
  // The hash tags that the latest scripts declared, and when. In a capture that is merged from
  // several servers', a script's commands may come behind another script.
  std::array<std::pair<uint64_t, Time>, 64> declared_{};
  size_t tags_declared_ = 0;
};

}  // namespace heatsink::forecast
