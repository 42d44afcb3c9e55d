#pragma once

#include "heatsink/resp/request.h"

namespace heatsink::resp {

// The state of a connection that decides what a command means and how its reply is written. Clients
// on one lane share a connection to each server, so their requests run in the order they were sent.
struct Lane {
  int db = 0;
  Protocol protocol = Protocol::kResp2;

  bool operator==(const Lane&) const = default;
};

}  // namespace heatsink::resp
