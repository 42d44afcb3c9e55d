#pragma once

#include <cstdint>
#include <cstring>

#include "heatsink/command/catalog.h"
#include "heatsink/command/spec.h"
#include "heatsink/resp/request.h"

namespace heatsink::command {

// Finds the spec of a request that is a plain data command with a valid number of arguments.
// Pipelines repeat a command, so it remembers how the last such request opened. The opening
// "*2\r\n$3\r\nGET" holds the name and the number of arguments, which is all that the answer
// depends on: the catalog never takes back what it has said of a plain command, unless
// cache_commands changes, and then either answer is safe.
class PlainFinder {
 public:
  explicit PlainFinder(const Catalog& catalog) : catalog_(catalog) {}

  // Null for any other request.
  const Spec* find(const resp::Request& request) {
    if (request.bytes.size() < sizeof(Opening)) return look_up(request);
    Opening opening;
    std::memcpy(&opening, request.bytes.data(), sizeof opening);
    return opening.lengths == last_.lengths && (opening.name & name_mask_) == last_.name
               ? last_spec_
               : look_up(request);
  }

 private:
  struct Opening {
    uint64_t lengths;  // Such as "*2\r\n$3\r\n".
    uint64_t name;     // With whatever follows a name of under eight bytes.
  };

  const Spec* look_up(const resp::Request& request);

  const Catalog& catalog_;
  Opening last_{};
  uint64_t name_mask_ = 0;
  const Spec* last_spec_ = nullptr;
};

}  // namespace heatsink::command
