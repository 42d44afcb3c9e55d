// simulation_test [SEEDS [FIRST_SEED [GUARD]]]    Runs the seeds, with that guard switched off.
// simulation_test --guards                        Requires a violation with each guard off in turn.
#include <glog/logging.h>

#include <iostream>
#include <optional>
#include <set>
#include <string>

#include "heatsink/base/guard.h"
#include "simulation/instances.h"
#include "simulation/simulation.h"

namespace {

constexpr uint64_t kUsualSeeds = 3000;

std::string switched_off;
std::set<std::string_view> guards_of_one;
std::set<std::string_view> guards_of_several;
std::set<std::string_view>* guards_met = nullptr;
uint64_t hits = 0;
uint64_t hits_in_company = 0;
uint64_t waits = 0;

// Each seed is run with one instance and all its features, and every fourth with several too.
void run_seed(uint64_t seed) {
  if (switched_off.empty() || guards_of_one.contains(switched_off)) {
    guards_met = switched_off.empty() ? &guards_of_one : nullptr;
    heatsink::simulation::Simulation one(seed);
    one.run();
    hits += one.hits();
    waits += one.turns_waited_for();
  }
  if (seed % 4 != 0) return;
  guards_met = switched_off.empty() ? &guards_of_several : nullptr;
  heatsink::simulation::Instances several(seed / 4);
  several.run();
  hits_in_company += several.hits_in_company();
}

// Returns the first violation, if there is one.
std::optional<std::string> run(uint64_t count, uint64_t first) {
  for (uint64_t seed = first; seed < first + count; ++seed) {
    try {
      run_seed(seed);
    } catch (const std::logic_error& violation) {
      return "seed " + std::to_string(seed) + ": " + violation.what();
    }
  }
  return std::nullopt;
}

int try_without_each_guard() {
  run(kUsualSeeds / 10, 0);
  std::set<std::string_view> guards = guards_of_one;
  guards.insert(guards_of_several.begin(), guards_of_several.end());

  size_t missed = 0;
  for (const std::string_view guard : guards) {
    switched_off = guard;
    const std::optional<std::string> violation = run(4 * kUsualSeeds, 0);
    std::cout << "without \"" << guard << "\", " << violation.value_or("NO VIOLATION") << '\n';
    missed += violation ? 0 : 1;
  }
  return missed == 0 && guards.size() >= 45 ? 0 : 1;
}

}  // namespace

bool heatsink::guard_is_on(std::string_view guard) {
  if (guards_met != nullptr) guards_met->insert(guard);
  return guard != switched_off;
}

// NOLINTNEXTLINE(bugprone-exception-escape): run() catches violations, and any other is a crash.
int main(int argc, char** argv) {
  FLAGS_minloglevel = google::GLOG_ERROR;
  if (argc == 2 && std::string_view(argv[1]) == "--guards") return try_without_each_guard();
  const uint64_t count = argc > 1 ? std::strtoull(argv[1], nullptr, 10) : kUsualSeeds;
  const uint64_t first = argc > 2 ? std::strtoull(argv[2], nullptr, 10) : 0;
  if (argc > 3) guards_of_one.insert(switched_off = argv[3]);
  if (const std::optional<std::string> violation = run(count, first)) {
    std::cout << *violation << "\nRepeat it with: " << argv[0] << " 1 SEED\n";
    return 1;
  }
  std::cout << count << " seeds, " << hits << " hits alone and " << hits_in_company
            << " in company, " << waits << " waits in the slow lane, no violation\n";
  return count < 100 || (hits > 10 * count && hits_in_company > 25 * count && waits > count)
             ? 0
             : 2;  // With few of those it would prove nothing.
}
