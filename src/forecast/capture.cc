#include "heatsink/forecast/capture.h"

#include <cerrno>
#include <charconv>

#include "heatsink/base/error.h"
#include "heatsink/base/text.h"
#include "heatsink/command/call.h"
#include "heatsink/resp/encode.h"

namespace heatsink::forecast {
namespace {

constexpr size_t kLongestClient = 256;
constexpr size_t kMostRequestBytes = size_t{4} << 20;
// The capture's clock starts well after Time(), which the cache uses to mean "never" or "not yet".
constexpr Time kStart{std::chrono::hours(1)};

}  // namespace

bool Capture::skip(char wanted) {
  if (next_ != static_cast<uint8_t>(wanted)) return false;
  advance();
  return true;
}

bool Capture::skip_blanks() {
  const bool has_any = next_ == ' ' || next_ == '\t';
  while (next_ == ' ' || next_ == '\t') advance();
  return has_any;
}

// Reads no further than the line feed, since the next line of a live capture may be long in coming.
bool Capture::skip_line_end() {
  while (skip_blanks() || skip('\r')) {
  }
  return next_ == '\n' || next_ == EOF;
}

std::optional<int64_t> Capture::read_number(int most_digits) {
  std::optional<int64_t> number;
  for (; next_ >= '0' && next_ <= '9' && most_digits-- > 0; advance())
    number = number.value_or(0) * 10 + (next_ - '0');
  return number;
}

bool Capture::read_time() {
  expected_ = "a time such as 1700000000.123456";
  const std::optional<int64_t> seconds = read_number(10);
  if (!seconds || *seconds > 9'000'000'000 || !skip('.') || next_ < '0' || next_ > '9')
    return false;
  Duration stamp = Seconds(*seconds);
  for (Duration digit = Millis(100); next_ >= '0' && next_ <= '9'; digit /= 10, advance())
    stamp += digit * (next_ - '0');
  if (!skip_blanks()) return false;
  if (!clock_offset_) clock_offset_ = kStart.time_since_epoch() - stamp;
  if (Time(stamp + *clock_offset_) < line_.at - Seconds(1)) {
    went_back_ = true;
    clock_offset_ = line_.at.time_since_epoch() - stamp;
  }
  line_.at = std::max(line_.at, Time(stamp + *clock_offset_));
  return true;
}

// An IPv6 address has brackets of its own, and a socket's path may contain any character.
bool Capture::read_client() {
  expected_ = "a database and a client, such as [0 10.0.0.1:5000]";
  const std::optional<int64_t> db = skip('[') ? read_number(9) : std::nullopt;
  if (!db || !skip_blanks()) return false;
  line_.db = static_cast<int>(*db);
  line_.client.clear();
  while (next_ != '\n' && next_ != EOF && line_.client.size() < kLongestClient) {
    const auto byte = static_cast<char>(next_);
    advance();
    if (byte == ']' && skip_blanks() && next_ == '"') return !line_.client.empty();
    line_.client += byte;
  }
  return false;
}

bool Capture::read_argument() {
  argument_.clear();
  if (next_ != '"') return false;
  while (advance() != '"') {
    int byte = next_;
    if (byte == '\n' || byte == EOF) return false;
    if (byte == '\\' && advance() == 'x') {
      const std::array digits{static_cast<char>(advance()), static_cast<char>(advance())};
      if (digits[0] == '-' ||
          std::from_chars(digits.begin(), digits.end(), byte, 16).ptr != digits.end())
        return false;
    } else if (byte == '\\') {
      const size_t named = std::string_view("\\\"nrtab").find(static_cast<char>(next_));
      if (named == std::string_view::npos) return false;
      byte = static_cast<uint8_t>("\\\"\n\r\t\a\b"[named]);
    }
    if (argument_.size() <= command::kMaxCachedBytes) argument_ += static_cast<char>(byte);
  }
  advance();
  return true;
}

bool Capture::read_arguments() {
  expected_ = "a command's words, each in double quotes";
  extents_.clear();
  encoded_.resize(resp::kMaxHeaderBytes);  // The array's header will end here.
  for (bool is_apart = true; !skip_line_end(); is_apart = skip_blanks()) {
    if (!is_apart || !read_argument()) return false;
    // Cut only at an odd number of arguments, so that an MSET keeps whole pairs.
    if (encoded_.size() > kMostRequestBytes && extents_.size() % 2 == 1) continue;
    resp::append_bulk(encoded_, argument_);
    extents_.emplace_back(encoded_.size() - 2 - argument_.size(), argument_.size());
  }
  const resp::Header header('*', std::ssize(extents_));
  const size_t start = resp::kMaxHeaderBytes - header.view().size();
  header.view().copy(&encoded_[start], header.view().size());
  args_.clear();
  for (const auto& [at, size] : extents_) args_.emplace_back(&encoded_[at], size);
  line_.request = {std::string_view(encoded_).substr(start), args_};
  return true;
}

// redis-cli prints MONITOR's own reply first, and an editor may put a byte order mark before that.
bool Capture::skip_preamble() {
  expected_ = "OK, or a time such as 1700000000.123456";
  if (skip('\xef') && !(skip('\xbb') && skip('\xbf'))) return false;
  return !skip('O') || (skip('K') && skip_line_end());
}

const Line* Capture::next() {
  while (next_ != EOF) {
    advance();
    ++line_.number;
    const bool may_go_on = clock_offset_ || skip_preamble();
    if (may_go_on && skip_line_end()) continue;
    if (may_go_on && read_time() && read_client() && read_arguments()) return &line_;
    has_cut_line_ = next_ == EOF;
    if (!has_cut_line_) {
      throw Error(concat({name_, ":", std::to_string(line_.number),
                          ": this is not a line of MONITOR's output: expected ", expected_}));
    }
  }
  // A signal ends a live capture.
  if (std::ferror(input_) != 0 && errno != EINTR)
    throw Error(concat({"cannot read ", name_, ": ", errno_text(errno)}));
  return nullptr;
}

}  // namespace heatsink::forecast
