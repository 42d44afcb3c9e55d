#pragma once

#include <array>

#include "heatsink/command/catalog.h"
#include "heatsink/resp/opening.h"

namespace heatsink::command {

// Finds the spec of a request that is a plain data command with a valid number of arguments.
//
// An application repeats a few commands, so this remembers the answer for each opening. The catalog
// never takes back what it has said of a plain command, unless cache_commands changes, and then
// either answer is safe.
class PlainFinder {
 public:
  struct Found {
    const Spec* spec = nullptr;  // Null for any other request.
    resp::Opening opening;       // Requests that it matches have the same spec.
  };

  explicit PlainFinder(const Catalog& catalog) : catalog_(catalog) {}

  // The result lasts until the next call.
  const Found& find(const resp::Request& request) {
    if (request.bytes.size() < resp::Opening::kBytes) return look_up(request, short_one_);
    Found& known = known_[resp::Opening::hash_of(request.bytes.data()) >> 56];
    return known.opening.matches(request.bytes.data()) ? known : look_up(request, known);
  }

 private:
  const Found& look_up(const resp::Request& request, Found& found);

  const Catalog& catalog_;
  std::array<Found, 256> known_{};
  Found short_one_;
};

}  // namespace heatsink::command
