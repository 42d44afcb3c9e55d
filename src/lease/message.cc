#include "heatsink/lease/message.h"

#include <bit>
#include <cstring>

namespace heatsink::lease {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kWordBytes = sizeof(uint64_t);
constexpr std::string_view kTypesWithKeys = "LRWD";
constexpr std::string_view kTypesWithoutKeys = "JQElw";

}  // namespace

std::string encode(const Message& message) {
  std::string out(1, static_cast<char>(message.type));
  const auto put = [&](uint64_t word) {
    out.append(reinterpret_cast<const char*>(&word), kWordBytes);
  };
  put(message.from);
  put(message.number);
  for (const uint64_t key : message.keys) put(key);
  return out;
}

std::optional<Message> decode(std::string_view bytes) {
  const size_t words = bytes.size() / kWordBytes;
  if (bytes.size() % kWordBytes != 1 || words < 2 || words > 2 + kMostKeysInAMessage ||
      (words > 2 ? kTypesWithKeys : kTypesWithoutKeys).find(bytes[0]) == std::string_view::npos)
    return std::nullopt;
  const auto word = [&](size_t at) {
    uint64_t value = 0;
    std::memcpy(&value, &bytes[1 + at * kWordBytes], kWordBytes);
    return value;
  };
  Message message{.type = static_cast<Message::Type>(bytes[0]), .number = word(1), .from = word(0)};
  for (size_t at = 2; at < words; ++at) message.keys.push_back(word(at));
  return message;
}

}  // namespace heatsink::lease
