#pragma once

#include "heatsink/proxy/request/backends.h"

namespace heatsink::proxy {

// A transaction, as the stages see it: the several calls of one Request.
struct Bundle : Pooled {
  virtual ~Bundle() = default;

  // The error to give if the transaction can no longer run, or else nothing. Call it before
  // shard().
  virtual std::string_view refusal() const = 0;
  virtual routing::ShardId shard() const = 0;
  // Puts the calls in `batch`, which the caller then sends at once. If it can't, it returns the
  // reply to give.
  virtual std::string_view pack(Backends& backends) = 0;
  // Makes the client's reply, if the client is still there.
  virtual SharedBytes conclude(const resp::Reply& outcome) = 0;

  PoolVector<command::Call> calls;
  PoolVector<SharedBytes> replies;  // Redis's, for each call that has had one.
  std::optional<routing::Batch> batch;
};

}  // namespace heatsink::proxy
