#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "heatsink/backend/fence/fence_secret.h"
#include "heatsink/base/pool.h"
#include "heatsink/base/shared_bytes.h"
#include "heatsink/command/call.h"
#include "heatsink/command/spec.h"
#include "heatsink/resp/request.h"
#include "heatsink/routing/topology/place.h"

namespace heatsink::routing {

// What goes to one place as a unit: one command, or a transaction. It holds all that is needed to
// send it again to another server.
struct Parcel {
  // A part of the encoded requests.
  struct Extent {
    uint32_t at;
    uint32_t size;

    std::string_view in(std::string_view whole) const { return whole.substr(at, size); }
  };

  static Parcel of(Place place, const command::Call& call) {
    Parcel parcel{place, call.request().keep()};
    parcel.add(call, 0);
    return parcel;
  }

  // The call's bytes are to stand at `offset`.
  void add(const command::Call& call, size_t offset) {
    const resp::Request& request = call.request();
    const auto extent_of = [&](std::string_view arg) {
      return Extent{static_cast<uint32_t>(offset + (arg.data() - request.bytes.data())),
                    static_cast<uint32_t>(arg.size())};
    };
    for (size_t i = 0; i < call.key_count(); ++i) keys.push_back(extent_of(call.key(i)));
    if (call.spec().route == command::Route::kEvalSha)
      scripts.push_back(extent_of(request.args[1]));
    runs_script |= call.spec().has(command::kRunsCode);
    writes |= call.spec().changes_keys();
    blocks |= call.blocks();
    is_impatient |= call.spec().has(command::kImpatient);
    reads_from_now |=
        call.blocks() && std::ranges::count(request.args, "$") > 0 && call.spec().name == "xread";
  }

  // In a transaction nothing waits.
  bool waits_from_now() const { return reads_from_now && replies_before_last == 0; }

  Place place;
  SharedBytes bytes;
  PoolVector<Extent> keys;
  PoolVector<Extent> scripts;  // Where the SHAs of its scripts are.
  uint32_t replies_before_last = 0;
  backend::InnerFences inner_fences;
  bool runs_script = false;
  bool writes = false;
  bool blocks = false;
  bool is_impatient = false;
  bool reads_from_now = false;  // XREAD with $, which would skip what came while it waited.
  bool watched = false;         // Its WATCH holds on one node only, so it can't be sent to another.
};

}  // namespace heatsink::routing
