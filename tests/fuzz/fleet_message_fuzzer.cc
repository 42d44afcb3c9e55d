// Whatever arrives on a fleet's channels, what is decoded is within its bounds, its texts are
// printable, and it can be sent on and decoded again.
#include <cstdlib>

#include "heatsink/base/text.h"
#include "heatsink/fleet/message.h"

namespace heatsink::fleet {
namespace {

void require(bool condition) {
  if (!condition) std::abort();
}

void check_text(const std::string& text) {
  require(text.size() <= 4096 &&
          std::ranges::none_of(text, [](unsigned char c) { return c < ' ' || c == 0x7f; }));
}

void check_label(const report::Label& label) {
  require(label.db >= 0);
  for (const std::string* text : {&label.command, &label.key, &label.backend}) check_text(*text);
}

void check(std::string_view bytes) {
  if (const std::optional<Message> message = decode(bytes)) {
    require(message->counts.size() <= kMaxCounts && message->labels.size() <= kMaxLabels);
    check_text(message->name);
    for (const Message::Labelled& each : message->labels) check_label(each.label);
    const std::optional<Message> again = decode(encode(*message));
    require(again && again->member == message->member &&
            again->evicted_key == message->evicted_key &&
            again->counts.size() == message->counts.size());
  }
  if (const std::optional<LoadReport> report = decode_loads(bytes)) {
    require(report->rows.size() <= kMaxLoads);
    for (const report::LoadRow& row : report->rows) {
      check_label(*row.label);
      require(row.reason <= report::Reason::kBytes && row.load.requests >= 0);
    }
    require(decode_loads(encode(*report)).has_value());
  }
  if (const std::optional<PartyReport> report = decode_parties(bytes)) {
    require(report->rows.size() <= kMaxParties);
    for (const report::PartyRow& row : report->rows) {
      require(row.shards.size() <= kMaxShardsOfParty);
      for (const std::string& text :
           {row.party->client, row.party->user, row.party->host, row.party->prefix})
        check_text(text);
      for (const auto& shard : row.shards) check_text(shard.backend);
    }
    require(decode_parties(encode(*report)).has_value());
  }
  if (const std::optional<PlacementReport> report = decode_placement(bytes))
    require(encode(*report) == bytes);
}

}  // namespace
}  // namespace heatsink::fleet

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  heatsink::fleet::check({reinterpret_cast<const char*>(data), size});
  return 0;
}
