#pragma once

#include "heatsink/base/shared_bytes.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/request.h"

namespace heatsink::resp {

// Builds replies as Redis does in either version of the protocol.
class Writer {
 public:
  explicit Writer(Protocol protocol = Protocol::kResp2) : resp3_(protocol == Protocol::kResp3) {}

  // Bytes that are encoded already.
  Writer& append(std::string_view encoded) {
    bytes_.append(encoded);
    return *this;
  }
  Writer& error(std::string_view message) { return append(resp::error(message)); }
  Writer& integer(int64_t number) { return append(Header(':', number).view()); }
  Writer& bulk(std::string_view bytes) {
    append_bulk(bytes_, bytes);
    return *this;
  }
  // Text for people, as INFO gives.
  Writer& text(std::string_view lines) {
    if (!resp3_) return bulk(lines);
    return append(Header('=', std::ssize(lines) + 4).view())
        .append("txt:")
        .append(lines)
        .append("\r\n");
  }
  Writer& null() { return append(resp3_ ? "_\r\n" : "$-1\r\n"); }
  Writer& null_array() { return append(resp3_ ? "_\r\n" : "*-1\r\n"); }

  // Each of these is followed by its elements.
  Writer& array(size_t size) { return aggregate('*', size); }
  Writer& set(size_t size) { return aggregate(resp3_ ? '~' : '*', size); }
  Writer& push(size_t size) { return aggregate(resp3_ ? '>' : '*', size); }
  Writer& map(size_t pairs) { return resp3_ ? aggregate('%', pairs) : array(2 * pairs); }

  std::string_view view() const { return bytes_; }
  SharedBytes share() const { return SharedBytes::copy_of(bytes_); }

 private:
  Writer& aggregate(char type, size_t size) {
    return append(Header(type, static_cast<int64_t>(size)).view());
  }

  std::basic_string<char, std::char_traits<char>, PoolAllocator<char>> bytes_;
  bool resp3_;
};

}  // namespace heatsink::resp
