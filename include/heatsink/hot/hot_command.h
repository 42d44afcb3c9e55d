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
  // heatsink has heard of every write that Redis ran before this time.
  Time heard_until = Time::max();
  Time end = Time::max();
};

// A command's reply in one protocol version.
struct CachedReply {
  SharedBytes bytes;
  Ticket ticket = 0;  // The ticket of the request that fetched it.
  Time same_since;    // For an MGET's key: when these bytes first came, with no others since.
  Time renew_at;
  Time fresh_until;
  Time keys_expire = Time::max();
  resp::Track track = resp::Track::kReads;  // The track that it was fetched on.
  // What is kept for each of the two tracks that carry reads.
  struct OnTrack {
    Flight* flight = nullptr;  // The newest that is out, unless it was disowned.
    // While the flights up to this number were out, the other track gave a reply that has the hash
    // below.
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
  // What a fill costs Redis, as the number of hits that make up for the extra commands that it
  // sends.
  float fill_cost() const {
    return is_part ? hot::fill_cost_of_part(policy) : hot::fill_cost(policy, keys.size(), micros);
  }
  // Whether caching pays at this rate. It always does for a command that is cached for other
  // reasons than its hits.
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
  uint32_t min_qps_here;  // The policy's min_qps, less the rate that the rest of the fleet sees.
  report::Reason reason = report::Reason::kRate;
  float micros = 0;  // Redis's time for one request, or 0 if that isn't known.
  bool is_part;      // It stands for one key of MGETs that name others too.
  bool pays = true;  // False while its renewals would cost Redis more than its hits save.
  bool goes_with_cold_keys = false;  // It is such a part, and its last MGET had to be sent whole.
  bool prewarmed = false;
  bool was_surveyed = false;  // An election has looked at it.
  // If it is cacheable, its encoded arguments and each of its keys once; otherwise the first key.
  std::string arguments;
  std::vector<std::string> keys;
  std::vector<uint64_t> key_hashes;
  std::shared_ptr<const report::Label> label;
  size_t request_bytes;
  size_t reply_bytes = 0;  // Of the last reply that was seen.

  // HkcMap keeps the fields below.
  bool admitted = false;
  bool is_missing = false;  // Its last reply from Redis was that for a missing key.
  // The term when it was last looked up. If a term is cut short, the replies end.
  Term term{Time(), Time()};
  Time without_term_since = Time::max();
  bool answered_with_error = false;
  bool backend_is_down = false;   // As far as its last flight could tell.
  uint64_t disowned_through = 0;  // Flights up to this number are disowned.
  uint64_t purged_through = 0;    // Flights up to this number can't even give a stale reply.
  // The ticket of its first flight since it was admitted. Reads with earlier tickets went by
  // unnoticed.
  Ticket watched_from = kNoTicket;
  std::array<CachedReply, 2> replies;
  Churn churn;

  // HkRecordMap keeps the fields below. This is what the command's last row said.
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
