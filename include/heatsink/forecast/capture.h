#pragma once

// Reads the output of `redis-cli MONITOR`, in fixed memory.

#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "heatsink/base/time.h"
#include "heatsink/resp/request.h"

namespace heatsink::forecast {

// One command that Redis ran. It is valid until the next line is read.
struct Line {
  bool is_from_script() const { return client == "lua"; }
  bool is_from_unix_socket() const { return client.starts_with("unix:"); }

  uint64_t number = 0;
  Time at;  // On the capture's own clock, which never goes back.
  int db = 0;
  std::string client;  // An address with its port, "unix:PATH" or "lua".
  // Long arguments are cut short, and so is a very long list of arguments. Even so the request
  // stays too long to be cached, just as the real one was.
  resp::Request request;
};

class Capture {
 public:
  // `name` is what error messages call the input.
  Capture(std::FILE* input, std::string name) : input_(input), name_(std::move(name)) {}

  // Returns null at the end of the capture. An Error that it throws never quotes the line, which
  // may hold a password.
  const Line* next();
  bool has_cut_line() const { return has_cut_line_; }
  // Whether the capture's clock went back by over a second, as it does when two captures are joined
  // end to end.
  bool went_back() const { return went_back_; }

 private:
  int advance() { return next_ = getc_unlocked(input_); }
  bool skip(char wanted);
  bool skip_blanks();
  bool skip_line_end();
  std::optional<int64_t> read_number(int most_digits);
  bool read_time();
  bool read_client();
  bool read_argument();
  bool read_arguments();
  bool skip_preamble();

  std::FILE* input_;
  std::string name_;
  int next_ = '\n';  // The next byte to parse.
  const char* expected_ = "";
  Line line_;
  std::string argument_;
  std::string encoded_;
  std::vector<std::pair<size_t, size_t>> extents_;  // Where each argument is in `encoded_`.
  std::vector<std::string_view> args_;
  std::optional<Duration> clock_offset_;
  bool has_cut_line_ = false;
  bool went_back_ = false;
};

}  // namespace heatsink::forecast
