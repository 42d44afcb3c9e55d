#pragma once

#include <stdexcept>
#include <string>
#include <system_error>

namespace heatsink {

// Something an operator has to put right. The message is one line that names the cause.
// Thrown only while starting or reloading, never on a request's path.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline std::string errno_text(int code) { return std::generic_category().message(code); }

}  // namespace heatsink
