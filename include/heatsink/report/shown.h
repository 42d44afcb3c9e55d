#pragma once

#include <string>
#include <string_view>

namespace heatsink::report {

// Users' bytes as printable() writes them, except that a backslash which would read as the start of
// an escape is itself written \x5c. So two keys that aren't cut never look alike.
std::string shown(std::string_view bytes, size_t max_bytes);

}  // namespace heatsink::report
