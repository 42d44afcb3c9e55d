#pragma once

#include <cstdint>
#include <memory>
#include <tuple>

#include "heatsink/base/hash.h"
#include "heatsink/resp/login.h"
#include "heatsink/resp/request.h"
#include "heatsink/resp/track.h"

namespace heatsink::resp {

// A lane is the state of a connection that decides what a command means and how its reply is
// written: a database, a protocol and a user, together with a track. Clients on one lane share a
// connection to each server, so their requests run in the order in which they were sent.
//
// Lanes are interned: those that differ at most in their track share one record, which lasts while
// any Lane refers to it. So comparing two is cheap whatever they hold. All of them belong to the
// reactor's thread.
class Lane {
 public:
  Lane() : Lane(0) {}
  explicit Lane(int db, Protocol protocol = Protocol::kResp2) : Lane(Terms{db, protocol}) {}
  Lane(const Lane& other) : record_(other.record_), track_(other.track_) { ++record_->references; }
  Lane& operator=(Lane other) noexcept {
    std::swap(record_, other.record_);
    track_ = other.track_;
    return *this;
  }
  ~Lane() {
    if (--record_->references == 0) forget();
  }

  int db() const { return record_->terms.db; }
  Protocol protocol() const { return record_->terms.protocol; }
  bool is_resp3() const { return protocol() == Protocol::kResp3; }
  // The lane's user. Null for heatsink's own.
  const std::shared_ptr<const Login>& login() const { return record_->terms.login; }
  // A hash of its database and its login, which together say whose replies may be shared.
  uint64_t scope() const { return record_->scope; }
  // No two lanes that exist at one time have the same number.
  uint32_t number() const { return record_->number * kTracks + static_cast<uint32_t>(track_); }
  Track track() const { return track_; }
  void set_track(Track track) { track_ = track; }

  Lane with_db(int db) const;
  Lane with_protocol(Protocol protocol) const;
  Lane with_login(std::shared_ptr<const Login> login) const;
  Lane on(Track track) const {
    Lane same = *this;
    same.track_ = track;
    return same;
  }

  bool operator==(const Lane&) const = default;

 private:
  struct Terms {
    int db;
    Protocol protocol;
    std::shared_ptr<const Login> login = nullptr;

    bool operator<(const Terms& other) const {
      return std::tie(db, protocol, login) < std::tie(other.db, other.protocol, other.login);
    }
  };
  struct Record {
    Terms terms;
    uint32_t number;
    uint64_t scope =
        (static_cast<uint64_t>(terms.db) << 32) + (terms.login ? scramble(terms.login->number) : 0);
    size_t references = 0;
  };
  struct Table;

  explicit Lane(const Terms& terms);
  static Table& table();
  void forget();

  Record* record_;
  Track track_ = Track::kReads;
};

}  // namespace heatsink::resp
