#pragma once

#include <functional>
#include <string>

#include "heatsink/command/call.h"
#include "heatsink/routing/fanout/path.h"

// Commands that describe the server, whose replies heatsink edits.
namespace heatsink::routing {

// Makes INFO's text heatsink's own. `with_section` asks for its section too.
using OwnInfo = std::function<void(std::string& text, bool with_section)>;

// Gives the values that hold for all shards, without the parameters that hold credentials.
void config_get(const Path& path, const command::Call& call, backend::Completion done);
// Describes the shards that answer as one server, and adds heatsink's own section.
void info(const Path& path, const command::Call& call, const OwnInfo& own_info,
          backend::Completion done);
// SLOWLOG, LATENCY and the like: every shard's report, one after another.
void report_on_shards(const Path& path, const command::Call& call, backend::Completion done);

}  // namespace heatsink::routing
