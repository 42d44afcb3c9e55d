#include "heatsink/resp/reply_scanner.h"

#include <cstring>

#include "heatsink/base/pool.h"
#include "heatsink/resp/short_line.h"

namespace heatsink::resp {
namespace {

constexpr int64_t kMaxLength = int64_t{1} << 40;

// The result of scanning one value's own bytes. An aggregate's elements are values of their own.
struct Step {
  const char* next = nullptr;  // Null if it is incomplete or malformed.
  uint64_t children = 0;
  bool malformed = false;
};

constexpr Step kBroken{nullptr, 0, true};

Step skip_line(const char* at, const char* end) {
  // A bare LF doesn't end the line: some releases of Redis leave those in a script's error.
  const size_t length = std::string_view(at, end).find("\r\n");
  return length == std::string_view::npos ? Step() : Step{at + length + 2};
}

// A value that starts with a length: a string of that many bytes or an aggregate of that many.
Step skip_counted(const char* at, const char* end) {
  const char type = *at++;
  if (at < end && *at == '-') {
    if (end - at < 4) return {};
    return std::memcmp(at, "-1\r\n", 4) == 0 ? Step{at + 4} : kBroken;
  }
  const char* const digits = at;
  int64_t length = 0;
  for (; at < end && static_cast<unsigned>(*at - '0') < 10; ++at) {
    length = length * 10 + (*at - '0');
    if (length > kMaxLength) return kBroken;
  }
  if (end - at < 2) return {};
  if (at == digits || !is_crlf(at)) return kBroken;
  at += 2;

  const auto count = static_cast<uint64_t>(length);
  if (type == '$' || type == '=' || type == '!') {
    if (end - at < length + 2) return {};
    return is_crlf(at + length) ? Step{at + length + 2} : kBroken;
  }
  if (type == '%') return {at, 2 * count};
  if (type == '|') return {at, 2 * count + 1};  // Attributes, then the value that they describe.
  return {at, count};
}

Step skip_value(const char* at, const char* end) {
  switch (*at) {
    case '$':
    case '*':
    case '%':
    case '~':
    case '>':
    case '|':
    case '=':
    case '!': return skip_counted(at, end);
    case '+':
    case '-':
    case ':':
    case '_':
    case ',':
    case '#':
    case '(': return skip_line(at, end);
    default: return kBroken;
  }
}

}  // namespace

[[gnu::noinline, gnu::flatten]] size_t ReplyScanner::scan_any(std::string_view input) {
  const char* const end = input.data() + input.size();
  const char* at = input.data() + checked_bytes_;
  uint64_t missing = missing_values_;
  size_t aggregates = checked_bytes_ == 0 ? 0 : aggregates_;
  while (missing > 0 && at < end) {
    if (const char* next = end_of_bulk(read_short_line('$', at, end), end)) {
      at = next;
      --missing;
      continue;
    }
    const Step step = skip_value(at, end);
    if (step.malformed) return kMalformed;
    if (step.next == nullptr) break;
    at = step.next;
    missing += step.children - 1;
    aggregates += step.children > 0 ? 1 : 0;
  }
  aggregates_ = aggregates;
  const size_t size = at - input.data();
  checked_bytes_ = missing > 0 ? size : 0;
  missing_values_ = missing > 0 ? missing : 1;
  return missing > 0 ? kIncomplete : size;
}

bool nests_deeper(std::string_view reply, size_t levels) {
  PoolVector<uint64_t> missing;  // How many values each open aggregate still lacks.
  for (const char* at = reply.begin(); at < reply.end() && missing.size() <= levels;) {
    const Step step = skip_value(at, reply.end());
    at = step.next;
    if (step.children > 0) {
      missing.push_back(step.children);
    } else {
      while (!missing.empty() && --missing.back() == 0) missing.pop_back();
    }
  }
  return missing.size() > levels;
}

}  // namespace heatsink::resp
