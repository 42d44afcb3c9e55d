#pragma once

#include <memory>
#include <vector>

#include "simulation/meeting_redis.h"

namespace heatsink::simulation {

// Several instances, each with the real stages, cache and leases, and a clock of its own. They are
// frozen, killed and started, and their links stall.
//
// No read may miss a write that any instance has acknowledged, and an MGET's values are of one
// moment. In *mild* runs, no fault outlasts lease::kPatience or parts a writer from its inbox. Then
// no read may miss such a write that another read has seen, either.
class Instances {
 public:
  explicit Instances(uint64_t seed);
  Instances(const Instances&) = delete;
  Instances& operator=(const Instances&) = delete;
  ~Instances();

  // Throws std::logic_error at a violation.
  void run();
  uint64_t hits_in_company() const { return hits_in_company_; }

 private:
  struct Reader;
  struct Instance;

  void take_turn(Instance& instance, bool takes_requests);
  void ask(Instance& instance, Reader& client);
  void check(Reader& client);
  void disturb();

  Dice dice_;
  MeetingRedis redis_{dice_};
  bool is_mild_;
  size_t writes_in_1000_;
  std::vector<std::unique_ptr<Instance>> instances_;
  Versions acknowledged_{};
  Versions seen_{};
  uint64_t hits_in_company_ = 0;
};

}  // namespace heatsink::simulation
