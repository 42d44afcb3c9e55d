#include "heatsink/resp/inline_command.h"

#include <charconv>

namespace heatsink::resp {
namespace {

constexpr std::string_view kBlanks = " \t\n\v\f\r";
constexpr std::string_view kWordEnds = " \t\n\r";

char take(std::string_view& text) {
  const char c = text.front();
  text.remove_prefix(1);
  return c;
}

// `rest` follows a backslash between double quotes, and isn't empty.
char take_escape(std::string_view& rest) {
  if (rest.size() >= 3 && rest.front() == 'x') {
    uint8_t byte = 0;
    if (std::from_chars(rest.data() + 1, rest.data() + 3, byte, 16).ptr == rest.data() + 3) {
      rest.remove_prefix(3);
      return static_cast<char>(byte);
    }
  }
  const char c = take(rest);
  const size_t named = std::string_view("nrtba").find(c);
  return named == std::string_view::npos ? c : "\n\r\t\b\a"[named];
}

bool take_quoted(char quote, std::string_view& rest, PoolVector<char>& out) {
  while (!rest.empty()) {
    char c = take(rest);
    if (c == quote) return rest.empty() || kBlanks.find(rest.front()) != std::string_view::npos;
    if (c == '\\' && !rest.empty()) {
      if (quote == '"') {
        c = take_escape(rest);
      } else if (rest.front() == '\'') {
        c = take(rest);
      }
    }
    out.push_back(c);
  }
  return false;
}

bool take_word(std::string_view& rest, PoolVector<char>& out) {
  while (!rest.empty() && kWordEnds.find(rest.front()) == std::string_view::npos) {
    const char c = take(rest);
    if (c == '"' || c == '\'') return take_quoted(c, rest, out);
    out.push_back(c);
  }
  return true;
}

}  // namespace

bool split_inline_command(std::string_view line, PoolVector<char>& unquoted,
                          std::vector<std::string_view>& args) {
  args.clear();
  unquoted.clear();
  unquoted.reserve(line.size());  // Unquoting only shortens, so the views never move.
  for (size_t blanks = 0; (blanks = line.find_first_not_of(kBlanks)) != std::string_view::npos;) {
    line.remove_prefix(blanks);
    const size_t start = unquoted.size();
    if (!take_word(line, unquoted)) return false;
    args.emplace_back(unquoted.data() + start, unquoted.size() - start);
  }
  return true;
}

}  // namespace heatsink::resp
