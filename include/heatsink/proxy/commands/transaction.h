#pragma once

#include <set>

#include "heatsink/base/pool.h"
#include "heatsink/command/spec.h"
#include "heatsink/proxy/client/feature.h"
#include "heatsink/proxy/commands/own_command.h"
#include "heatsink/resp/owned_request.h"

namespace heatsink::proxy {

// The commands between MULTI and EXEC. Nothing of them reaches a backend before EXEC.
struct Transaction final : Feature {
  struct Step {
    bool is_select() const { return spec->name == "select"; }

    const command::Spec* spec;
    const OwnCommand* own;  // Null if it is sent to Redis.
    resp::OwnedRequest request;
  };

  Transaction() : Feature(kSeesEveryCommand) {}
  size_t bytes_held() const override { return bytes; }

  PoolVector<Step> steps;
  std::set<int> selected;  // The databases that its SELECTs name.
  size_t bytes = 0;
  bool doomed = false;  // One of its commands was refused.
  bool needs_private_links = false;
  bool publishes = false;
  // One of them changes the client when its reply comes, so later requests must wait.
  bool changes_client = false;
};

}  // namespace heatsink::proxy
