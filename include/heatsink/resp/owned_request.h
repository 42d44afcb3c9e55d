#pragma once

#include "heatsink/base/shared_bytes.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/request.h"

namespace heatsink::resp {

// A request that holds its own bytes.
class OwnedRequest {
 public:
  // From any range of strings.
  template <typename Args>
  [[gnu::flatten]] explicit OwnedRequest(const Args& args) {
    const Header count('*', std::ssize(args));
    size_t size = count.view().size();
    for (const std::string_view arg : args) size += bulk_size(arg.size());
    bytes_ = SharedBytes::uninitialized(size);
    char* at = bytes_.data();
    const auto put = [&at](std::string_view part) { at += part.copy(at, part.size()); };
    put(count.view());
    args_.reserve(std::size(args));
    for (const std::string_view arg : args) {
      *at++ = '$';
      at = std::to_chars(at, at + kMaxHeaderBytes, arg.size()).ptr;
      put("\r\n");
      args_.emplace_back(at, arg.size());
      put(arg);
      put("\r\n");
    }
  }

  explicit OwnedRequest(const Request& request) : bytes_(request.keep()) {
    args_.reserve(request.args.size());
    for (const std::string_view arg : request.args)
      args_.emplace_back(bytes_.data() + (arg.data() - request.bytes.data()), arg.size());
  }

  // The result is valid until this object moves or is destroyed.
  Request get() const { return {bytes_.view(), args_, &bytes_}; }

 private:
  static size_t bulk_size(size_t length) {
    size_t digits = 1;
    for (size_t rest = length; rest >= 10; rest /= 10) ++digits;
    return digits + length + 5;
  }
  SharedBytes bytes_;
  PoolVector<std::string_view> args_;
};

}  // namespace heatsink::resp
