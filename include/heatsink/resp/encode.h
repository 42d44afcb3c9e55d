// Encoders. `Out` is anything with append(std::string_view).
#pragma once

#include <array>
#include <charconv>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

namespace heatsink::resp {

constexpr std::string_view kReplyTooLarge =
    "-ERR the reply would be larger than client_output_buffer_limit or maxmemory_clients\r\n";
constexpr std::string_view kOk = "+OK\r\n";
constexpr std::string_view kSyntaxError = "-ERR syntax error\r\n";
constexpr std::string_view kNotAnInteger = "-ERR value is not an integer or out of range\r\n";
constexpr size_t kMaxHeaderBytes = 24;

// A type and a number: an integer (':'), or the start of a string or an aggregate.
class Header {
 public:
  Header(char type, int64_t number) {
    line_[0] = type;
    char* end = std::to_chars(line_.begin() + 1, line_.end() - 2, number).ptr;
    *end++ = '\r';
    *end++ = '\n';
    size_ = end - line_.data();
  }
  std::string_view view() const { return {line_.data(), size_}; }

 private:
  std::array<char, kMaxHeaderBytes> line_;
  size_t size_;
};

template <typename Out>
void append_header(Out& out, char type, int64_t number) {
  out.append(Header(type, number).view());
}

template <typename Out>
void append_bulk(Out& out, std::string_view bytes) {
  append_header(out, '$', std::ssize(bytes));
  out.append(bytes);
  out.append(std::string_view("\r\n"));
}

std::string command(std::initializer_list<std::string_view> args);

// `message` starts with its code, such as ERR. Line breaks in it become spaces.
std::string error(std::string_view message);

}  // namespace heatsink::resp
