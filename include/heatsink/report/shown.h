#pragma once

#include <json/value.h>

#include <string>
#include <string_view>

#include "heatsink/report/hot_row.h"

namespace heatsink::report {

// Users' bytes as printable() writes them, except that a backslash which would read as the start of
// an escape is itself written \x5c. So two keys that aren't cut never look alike.
std::string shown(std::string_view bytes, size_t max_bytes);

// A label for a key, with no command.
Label label_of_key(std::string_view key, int db, std::string backend);

// The fields that name a key in every JSON document.
Json::Value describe_key(const Label& label);

}  // namespace heatsink::report
