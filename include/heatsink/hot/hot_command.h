#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "heatsink/base/shared_bytes.h"
#include "heatsink/hot/access.h"
#include "heatsink/hot/churn.h"
#include "heatsink/hot/command_list.h"
#include "heatsink/hot/outcomes.h"
#include "heatsink/hot/payback.h"
#include "heatsink/hot/policies.h"
#include "heatsink/report/hot_row.h"

namespace heatsink::hot {

// For how long heatsink is sure to hear of every write to a command's keys in time.
struct Term {
  Time heard_until = Time::max();  // It has heard of all those that Redis ran before this.
  Time end = Time::max();
};

// A command's reply in one protocol version.
struct CachedReply {
  SharedBytes bytes;
  Ticket ticket = 0;  // Of the request that fetched it.
  Time same_since;    // For an MGET's key: when these bytes first came, with no others since.
  Time renew_at;
  Time fresh_until;
  Time keys_expire = Time::max();
  resp::Track track = resp::Track::kReads;  // That it was fetched on.
  // What is kept for each of the two tracks that carry reads.
  struct OnTrack {
    Flight* flight = nullptr;  // The newest that is out, unless it was disowned.
    // While its flights up to this number were out, the other track gave a reply with this hash.
    uint64_t rivalled_through = 0;
    uint64_t rival = 0;
  };
  std::array<OnTrack, 2> tracks{};

  OnTrack& on(resp::Track which) { return tracks[which == resp::Track::kMixed ? 1 : 0]; }
  Flight*& flight_on(resp::Track which) { return on(which).flight; }
  bool has_flight() const { return tracks[0].flight != nullptr || tracks[1].flight != nullptr; }
};

// A command's places in the lists that HkcMap keeps for one key, or for all keys.
struct FetchedLinks {
  CommandList::Link to_end;
  CommandList::Link to_purge;
};

// A command's places in the lists that one of its keys puts it in.
struct KeyLinks {
  FetchedLinks fetched;
  CommandList::Link in_group;
};

// A command whose rate has passed min_qps.
struct HotCommand {
  HotCommand(uint64_t command_id, const Access& access, const Policy& its_policy,
             std::string backend, size_t rule, Time now);

  // Compares the whole command: a hash alone could give one command another's reply.
  bool is(const Access& access) const {
    return spec == &access.call.spec() && db == access.lane.db() && login == access.lane.login() &&
           arguments == access.call.request().encoded_arguments();
  }
  // Whether writes end its reply. A miss that outlasted its write would cause another rebuild, so
  // that is coherent under any policy.
  bool is_coherent() const { return policy.coherent || is_missing; }
  bool may_be_cached() const { return cacheable && policy.cache && pays && !policy.linearizable; }
  bool may_be_shared() const { return cacheable && policy.cache; }
  // In requests that Redis must be spared for each fill, to make up for the commands that a fill
  // adds.
  float fill_cost() const {
    return is_part ? hot::fill_cost_of_part(policy) : hot::fill_cost(policy, keys.size(), micros);
  }
  // Some commands are cached for more than their hits, and always pay.
  bool pays_at(double qps) const {
    return !cacheable || prewarmed || policy.stale > Duration::zero() || policy.is_limited ||
           qps > break_even_qps(policy, fill_cost());
  }
  report::CacheState state() const;

  uint64_t id;
  const command::Spec* spec;
  int db;
  std::shared_ptr<const resp::Login> login;
  bool cacheable;
  Policy policy;
  uint32_t min_qps_here;  // The policy's, less what the rest of the fleet sees.
  report::Reason reason = report::Reason::kRate;
  float micros = 0;  // Of Redis's time for one request; 0 if that isn't known.
  bool is_part;      // It stands for one key of MGETs that name others too.
  bool pays = true;  // False while its renewals would cost Redis more than its hits save.
  bool goes_with_cold_keys = false;  // It is such a key, and its last MGET had to stay whole.
  bool prewarmed = false;
  bool was_surveyed = false;  // By an election.
  // If it is cacheable, its encoded arguments and each of its keys once; otherwise the first key.
  std::string arguments;
  std::vector<std::string> keys;
  std::vector<uint64_t> key_hashes;
  std::shared_ptr<const report::Label> label;
  size_t request_bytes;
  size_t reply_bytes = 0;  // Of the last reply that was seen.

  // HkcMap's.
  bool admitted = false;
  bool is_missing = false;    // Its last reply from Redis was that for a missing key.
  Term term{Time(), Time()};  // As it was last found. A term that is cut short ends the replies.
  Time without_term_since = Time::max();
  bool answered_with_error = false;
  bool backend_is_down = false;   // As far as its last flight could tell.
  uint64_t disowned_through = 0;  // Flights up to this number are disowned.
  uint64_t purged_through = 0;    // Flights up to this number can't even give a stale reply.
  // Of its first flight since it was admitted. Reads with earlier tickets went by unnoticed.
  Ticket watched_from = kNoTicket;
  std::array<CachedReply, 2> replies;
  Churn churn;

  // HkRecordMap's.
  // What its last row said.
  struct Reported {
    report::CacheState state;
    double qps;
    double hit_rate;
    double error_rate;
    double throttled_rate;
    bool is_brief;  // It covered less than a second.
  };
  Outcomes outcomes;
  Time hot_since;
  Time last_seen;
  Time last_news;                    // When it turned hot, or last changed state.
  std::optional<Reported> reported;  // Empty while it isn't listed.

  std::vector<KeyLinks> key_links = std::vector<KeyLinks>(keys.size());
  FetchedLinks fetched_links;
  CommandList::Link failure_link;
};

}  // namespace heatsink::hot
