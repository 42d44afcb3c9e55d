// Is it answered from memory?
//
// - A request that passes has been counted once, and has a decision that holds until it waits.
// - That decision is kForward, kFill, kJoin, kShare or, for an MGET to be shared, kKeyByKey.
// - It gets no reply that may lack a write by its client's script.
// - Behind its client's shared read, only more of that same read passes.
// - An MGET with hot keys may be split here. Its parts go on, and it ends when they all have.
#pragma once

#include "heatsink/proxy/request/requests.h"

namespace heatsink::proxy {

class CacheStage {
 public:
  // What the later stages would do with a request.
  struct Ahead {
    std::function<bool(const Request&)> would_queue;  // Asked only about a costly request.
    std::function<bool(const Request&)> may_share;    // Asked only after kShare.
  };

  CacheStage(Requests& requests, Ahead ahead, Next next)
      : requests_(requests), ahead_(std::move(ahead)), next_(std::move(next)) {}

  hot::Decision look_up(const hot::Access& access) {
    return requests_.cache.look_up(access, requests_.clock.now());
  }
  // Gives a hit to the client, for a call that needed no Request.
  void answer(Caller& caller, const hot::Access& access, const hot::Decision& decision) {
    ++requests_.counters.hits;
    if (decision.sampled) [[unlikely]]
      sample_hit(caller, access, decision);
    if (decision.command->is_missing) [[unlikely]]
      requests_.cache.stampedes().on_miss(access.key_hash, access.call.spec(),
                                          requests_.clock.now());
    caller.replies().answer(resp::Reply::of(*decision.reply));
  }

  bool pass(Request& request);
  // A short cut for pass(), for a request that is plain, isn't observed, and has its decision from
  // look_up().
  bool follow_decision(Request& request);

 private:
  void sample_hit(Caller& caller, const hot::Access& access, hot::Decision decision);
  bool must_wait(const Request& request) const;
  void wait(Request& request);
  bool carry_out(Request& request, Caller& caller);
  void finish_hit(Request& request);
  void renew(const hot::Access& access, hot::HotCommand& command, bool is_observed);
  bool pass_bundle(Request& request);
  void note_hot(const hot::Decision& decision, const hot::Access& access, Caller& caller);

  // In cache_stage_mget.cc.
  bool may_go_key_by_key(const hot::Access& access) const;
  bool pass_key_by_key(Request& request);
  PoolVector<uint32_t> choose_keys_apart(Request& request, const PoolVector<uint32_t>& hot_keys);
  void split(Request& whole, std::span<const uint32_t> hot_keys);

  Requests& requests_;
  Ahead ahead_;
  Next next_;
};

}  // namespace heatsink::proxy
