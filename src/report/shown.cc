#include "heatsink/report/shown.h"

#include "heatsink/base/text.h"

namespace heatsink::report {
namespace {

bool reads_as_escape(std::string_view text) {
  return text.size() >= 4 && text.starts_with("\\x") &&
         text.substr(2, 2).find_first_not_of("0123456789abcdefABCDEF") == std::string_view::npos;
}

}  // namespace

std::string shown(std::string_view bytes, size_t max_bytes) {
  std::string text;
  size_t done = 0;
  for (size_t at = 0; at < bytes.size() && at < max_bytes; ++at) {
    if (!reads_as_escape(bytes.substr(at))) continue;
    text += printable(bytes.substr(done, at - done), SIZE_MAX) + "\\x5c";
    done = at + 1;
  }
  return text + printable(bytes.substr(done), max_bytes - done);
}

}  // namespace heatsink::report
