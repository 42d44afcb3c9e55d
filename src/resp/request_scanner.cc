#include "heatsink/resp/request_scanner.h"

#include <climits>

#include "heatsink/base/text.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/inline_command.h"
#include "heatsink/resp/short_line.h"

namespace heatsink::resp {
namespace {

using Result = RequestScanner::Result;
using Status = RequestScanner::Status;
using Limit = ScanSpace::Limit;

constexpr int64_t kMaxArgsBeforeAuth = 10;
constexpr int64_t kMaxBulkBytesBeforeAuth = 16384;
constexpr size_t kSpaceKeptBytes = size_t{1} << 20;

// A line such as "*3\r\n" or "$5\r\n".
struct LengthLine {
  enum Kind : uint8_t { kNumber, kNotANumber, kUnfinished, kTooLong };
  Kind kind;
  int64_t number = 0;
  const char* next = nullptr;
};

// Redis searches its input as a C string, so a NUL hides the end of a line.
size_t find_line_end(std::string_view input, char terminator) {
  const size_t at = input.substr(0, kMaxLineBytes + 1).find(terminator);
  if (at == std::string_view::npos) return at;
  return input.substr(0, at).find('\0') == std::string_view::npos ? at : std::string_view::npos;
}

LengthLine read_any_length(std::string_view input) {
  const size_t end = find_line_end(input, '\r');
  if (end == std::string_view::npos) {
    return {input.size() > kMaxLineBytes ? LengthLine::kTooLong : LengthLine::kUnfinished};
  }
  if (end + 2 > input.size()) return {LengthLine::kUnfinished};
  const std::optional<int64_t> number = parse_integer(input.substr(1, end - 1));
  if (!number) return {LengthLine::kNotANumber};
  return {LengthLine::kNumber, *number, input.data() + end + 2};
}

LengthLine read_length(char type, const char* at, const char* end) {
  const ShortLine line = read_short_line(type, at, end);
  if (line.next == nullptr) return read_any_length({at, end});
  return {LengthLine::kNumber, static_cast<int64_t>(line.number), line.next};
}

// Fills `few_args` from `first` up to `count`, with the short arguments that start at `at`. Returns
// the request's size, or 0 if it is incomplete, malformed or large.
size_t scan_short_arguments(std::string_view input, const char* at, size_t first, size_t count,
                            ScanSpace& space) {
  const std::span<std::string_view> args(space.few_args.data(), count);
  for (std::string_view& arg : args.subspan(first)) {
    const ShortLine line = read_short_line('$', at, input.end());
    at = end_of_bulk(line, input.end());
    if (at == nullptr) return 0;
    arg = {line.next, line.number};
  }
  const ptrdiff_t size = at - input.begin();
  if (size > space.max_bulk_bytes || size > space.max_request_bytes) return 0;
  space.request = {{input.begin(), at}, args};
  return size;
}

// The usual request: whole, well formed, and of a few short arguments. Returns 0 for any other.
size_t scan_usual(std::string_view input, ScanSpace& space) {
  const ShortLine count = read_short_line('*', input.begin(), input.end());
  if (count.next == nullptr || count.number > space.few_args.size() ||
      static_cast<int64_t>(count.number) > space.max_arguments)
    return 0;
  return scan_short_arguments(input, count.next, 0, count.number, space);
}

[[gnu::cold]] Result malformed(ScanSpace& space, std::string_view reason,
                               Limit exceeded = Limit::kNone) {
  space.exceeded = exceeded;
  space.error = concat({"ERR Protocol error: ", reason});
  return {Status::kMalformed};
}

[[gnu::cold]] Result refuse_count(const LengthLine& header, ScanSpace& space, bool authenticated) {
  if (header.kind == LengthLine::kTooLong) return malformed(space, "too big mbulk count string");
  if (header.kind == LengthLine::kNumber && header.number <= INT_MAX) {
    if (!authenticated)
      return malformed(space, "unauthenticated multibulk length", Limit::kBeforeAuth);
    return malformed(space, "the request has more arguments than max_arguments", Limit::kArguments);
  }
  return malformed(space, "invalid multibulk length");
}

[[gnu::cold]] Result refuse_bulk(char type, const LengthLine& header, ScanSpace& space) {
  if (header.kind == LengthLine::kTooLong) return malformed(space, "too big bulk count string");
  if (type != '$') return malformed(space, concat({"expected '$', got '", {&type, 1}, "'"}));
  if (header.kind == LengthLine::kNumber && header.number >= 0 &&
      header.number <= space.max_bulk_bytes) {
    return malformed(space, "unauthenticated bulk length", Limit::kBeforeAuth);
  }
  return malformed(space, "invalid bulk length",
                   header.number > 0 ? Limit::kRequestSize : Limit::kNone);
}

[[gnu::cold]] Result refuse_size(ScanSpace& space) {
  return malformed(space, "the request is larger than max_request_bytes", Limit::kRequestSize);
}

// Encodes `space.args` afresh, so that no backend can read them differently than we did.
void rewrite(ScanSpace& space) {
  space.rewritten.clear();
  size_t size = kMaxHeaderBytes;
  for (const std::string_view arg : space.args) size += kMaxHeaderBytes + arg.size() + 2;
  space.rewritten.reserve(size);  // The views below must not move.
  append_header(space.rewritten, '*', std::ssize(space.args));
  for (std::string_view& arg : space.args) {
    append_bulk(space.rewritten, arg);
    arg = {space.rewritten.data() + space.rewritten.size() - 2 - arg.size(), arg.size()};
  }
  space.request = {space.rewritten, space.args};
}

Result scan_inline(std::string_view input, ScanSpace& space) {
  const size_t end = find_line_end(input, '\n');
  if (end == std::string_view::npos) {
    if (input.size() > kMaxLineBytes)
      return malformed(space, "too big inline request", Limit::kRequestSize);
    return {Status::kIncomplete};
  }
  PoolVector<char> unquoted;
  if (!split_inline_command(input.substr(0, end), unquoted, space.args)) {
    return malformed(space, "unbalanced quotes in request");
  }
  if (std::ssize(space.args) > space.max_arguments)
    return refuse_count({LengthLine::kNumber}, space, true);
  rewrite(space);
  return {Status::kComplete, end + 1};
}

}  // namespace

void ScanSpace::shrink() {
  if (args.capacity() * sizeof(std::string_view) > kSpaceKeptBytes) decltype(args)().swap(args);
  if (rewritten.capacity() > kSpaceKeptBytes) std::string().swap(rewritten);
}

Result RequestScanner::scan(std::string_view input, ScanSpace& space, bool authenticated) {
  const size_t size = authenticated && checked_bytes_ == 0 ? scan_usual(input, space) : 0;
  if (size > 0) [[likely]]
    return {Status::kComplete, size};
  return scan_any(input, space, authenticated);
}

size_t RequestScanner::scan_alike(const Opening& opening, std::string_view input,
                                  ScanSpace& space) {
  if (input.size() < Opening::kBytes + 2 || !opening.matches(input.data())) return 0;
  const std::string_view name(input.data() + Opening::kBytes / 2, space.request.args[0].size());
  if (!is_crlf(name.end())) return 0;
  space.few_args[0] = name;
  return scan_short_arguments(input, name.end() + 2, 1, space.request.args.size(), space);
}

[[gnu::noinline]] Result RequestScanner::scan_any(std::string_view input, ScanSpace& space,
                                                  bool authenticated) {
  if (input.front() != '*') return scan_inline(input, space);
  if (checked_bytes_ > 0) {
    // Other clients have used `space` since: finish checking, then collect the arguments anew.
    const Result result = scan_array(input, space, authenticated);
    if (result.status != Status::kComplete) return result;
  }
  return scan_array(input, space, authenticated);
}

Result RequestScanner::scan_array(std::string_view input, ScanSpace& space, bool authenticated) {
  const char* const end = input.data() + input.size();
  const char* at = input.data() + checked_bytes_;
  int64_t missing = missing_args_;
  // Redis skips the bytes where a line's LF and an argument's CRLF belong without looking at them.
  bool well_formed = true;

  if (checked_bytes_ == 0) {
    const LengthLine count = read_length('*', at, end);
    if (count.kind == LengthLine::kUnfinished) return {Status::kIncomplete};
    if (count.kind != LengthLine::kNumber ||
        count.number > (authenticated ? space.max_arguments : kMaxArgsBeforeAuth)) {
      return refuse_count(count, space, authenticated);
    }
    missing = count.number;
    at = count.next;
    well_formed = at[-1] == '\n';
  }

  const uint64_t max_bulk = authenticated ? space.max_bulk_bytes : kMaxBulkBytesBeforeAuth;
  space.args.clear();
  for (; missing > 0; --missing) {
    const LengthLine bulk = read_length('$', at, end);
    if (bulk.kind == LengthLine::kUnfinished) break;
    if (bulk.kind != LengthLine::kNumber || *at != '$' ||
        static_cast<uint64_t>(bulk.number) > max_bulk) {
      return refuse_bulk(*at, bulk, space);
    }
    if (end - bulk.next < bulk.number + 2) {
      if (bulk.next - input.data() + bulk.number > space.max_request_bytes)
        return refuse_size(space);
      break;
    }
    space.args.emplace_back(bulk.next, bulk.number);
    at = bulk.next + bulk.number + 2;
    well_formed &= bulk.next[-1] == '\n' && is_crlf(at - 2);
  }

  const size_t size = at - input.data();
  if (at - input.data() > space.max_request_bytes) return refuse_size(space);
  if (missing > 0) {
    checked_bytes_ = size;
    missing_args_ = missing;
    return {Status::kIncomplete};
  }
  checked_bytes_ = 0;
  space.request = {{input.data(), size}, space.args};
  if (!well_formed) rewrite(space);
  return {Status::kComplete, size};
}

}  // namespace heatsink::resp
