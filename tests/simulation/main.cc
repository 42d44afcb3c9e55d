// simulation_test [SEEDS [FIRST_SEED]]
#include <iostream>

#include "simulation/simulation.h"

int main(int argc, char** argv) {
  using heatsink::hot::Simulation;
  const uint64_t count = argc > 1 ? std::strtoull(argv[1], nullptr, 10) : 5000;
  const uint64_t first = argc > 2 ? std::strtoull(argv[2], nullptr, 10) : 0;
  uint64_t hits = 0;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    try {
      Simulation simulation(seed);
      simulation.run();
      hits += simulation.hits();
    } catch (const std::exception& violation) {
      std::cout << "seed " << seed << ": " << violation.what() << "\nRepeat it with: " << argv[0]
                << " 1 " << seed << '\n';
      return 1;
    }
  }
  std::cout << count << " seeds, " << hits << " hits, no violation\n";
  return count < 100 || hits > 10 * count ? 0 : 2;  // With few hits it would prove nothing.
}
