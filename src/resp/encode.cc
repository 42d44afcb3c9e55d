#include "heatsink/resp/encode.h"

namespace heatsink::resp {

std::string command(std::initializer_list<std::string_view> args) {
  std::string bytes;
  append_header(bytes, '*', std::ssize(args));
  for (const std::string_view arg : args) append_bulk(bytes, arg);
  return bytes;
}

std::string error(std::string_view message) {
  std::string bytes = "-";
  for (const char c : message) bytes += c == '\r' || c == '\n' ? ' ' : c;
  return bytes += "\r\n";
}

}  // namespace heatsink::resp
