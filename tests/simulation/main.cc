// simulation_test [SEEDS [FIRST_SEED [GUARD]]]    Runs the seeds, with that guard switched off.
// simulation_test --guards                        Requires a violation with each guard off in turn.
#include <iostream>
#include <optional>
#include <set>
#include <string>

#include "heatsink/hot/guard.h"
#include "simulation/simulation.h"

namespace {

constexpr uint64_t kUsualSeeds = 3000;

std::string switched_off;
std::set<std::string_view>* guards_met = nullptr;
uint64_t hits = 0;
uint64_t waits = 0;

// Returns the first violation, if there is one.
std::optional<std::string> run(uint64_t count, uint64_t first) {
  for (uint64_t seed = first; seed < first + count; ++seed) {
    try {
      heatsink::simulation::Simulation simulation(seed);
      simulation.run();
      hits += simulation.hits();
      waits += simulation.turns_waited_for();
    } catch (const std::logic_error& violation) {
      return "seed " + std::to_string(seed) + ": " + violation.what();
    }
  }
  return std::nullopt;
}

int try_without_each_guard() {
  std::set<std::string_view> guards;
  guards_met = &guards;
  run(kUsualSeeds / 10, 0);
  guards_met = nullptr;

  size_t missed = 0;
  for (const std::string_view guard : guards) {
    switched_off = guard;
    const std::optional<std::string> violation = run(4 * kUsualSeeds, 0);
    std::cout << "without \"" << guard << "\", " << violation.value_or("NO VIOLATION") << '\n';
    missed += violation ? 0 : 1;
  }
  return missed == 0 && guards.size() >= 21 ? 0 : 1;
}

}  // namespace

bool heatsink::hot::guard_is_on(std::string_view guard) {
  if (guards_met != nullptr) guards_met->insert(guard);
  return guard != switched_off;
}

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == "--guards") return try_without_each_guard();
  const uint64_t count = argc > 1 ? std::strtoull(argv[1], nullptr, 10) : kUsualSeeds;
  const uint64_t first = argc > 2 ? std::strtoull(argv[2], nullptr, 10) : 0;
  if (argc > 3) switched_off = argv[3];
  if (const std::optional<std::string> violation = run(count, first)) {
    std::cout << *violation << "\nRepeat it with: " << argv[0] << " 1 SEED\n";
    return 1;
  }
  std::cout << count << " seeds, " << hits << " hits, " << waits
            << " waits in the slow lane, no violation\n";
  return count < 100 || (hits > 10 * count && waits > count)
             ? 0
             : 2;  // With few of those it would prove nothing.
}
