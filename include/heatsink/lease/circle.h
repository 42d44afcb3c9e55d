// The instances in front of one server tell each other what they cache and what they write, so that
// none hides another's write. docs/leases.md describes the protocol, and tests/simulation checks
// it. There are no sockets here, and the time comes from the host's clock.
#pragma once

#include "heatsink/lease/others_leases.h"
#include "heatsink/lease/own_leases.h"
#include "heatsink/lease/presence.h"

namespace heatsink::lease {

// This instance's part in the protocol, at one server.
class Circle final : private Presence::Listener {
 public:
  Circle(Host& host, backend::Inbox& inbox, Presence::NameInOwnSlot name_in_own_slot)
      : presence(host, inbox, std::move(name_in_own_slot), *this),
        own(host, presence),
        others(host, presence) {}

  // Whether a reply for the key may be served during the term, unless Host::drop_replies() is
  // called first. If messages sent before `to_be_heard` may still be on their way, this hastens the
  // next heartbeat.
  bool covers(uint64_t key, Time to_be_heard) {
    presence.note_use();
    if (to_be_heard >= presence.heard_until()) presence.hurry();
    return presence.is_alone() || own.covers(key);
  }
  void on_alarm() {
    presence.on_alarm();
    others.on_alarm();
  }

  Presence presence;
  OwnLeases own;
  OthersLeases others;

 private:
  void on_message(const Message& message) override {
    own.on_message(message);
    others.on_message(message);
  }
  void on_heartbeat() override { own.on_heartbeat(); }
  void on_absent() override {
    own.forget();
    others.forget();
  }
};

}  // namespace heatsink::lease
