#include "heatsink/fleet/message.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>

#include "heatsink/base/text.h"
#include "heatsink/command/call.h"

namespace heatsink::fleet {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint8_t kVersion = 1;
constexpr uint8_t kReport = 'R';
constexpr uint8_t kEviction = 'E';
constexpr uint8_t kLoads = 'L';
constexpr uint8_t kPlacement = 'P';
constexpr uint8_t kParties = 'S';
constexpr std::array kMeasures{&report::Load::requests, &report::Load::sent,
                               &report::Load::asked_micros, &report::Load::busy_micros,
                               &report::Load::bytes};
constexpr size_t kShownBytes = 256;
constexpr size_t kMaxTextBytes = 512;

template <typename Number>
void put(std::string& out, Number number) {
  out.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void put_text(std::string& out, std::string_view text) {
  put<uint16_t>(out, text.size());
  out += text;
}

std::string header(uint8_t kind, uint64_t member) {
  std::string out;
  put(out, kVersion);
  put(out, kind);
  put(out, member);
  return out;
}

// Once something is missing or too large, all that follows reads as zero.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <typename Number>
  Number number(size_t most = SIZE_MAX) {
    Number value = 0;
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    sound_ = sound_ && value <= most;
    return sound_ ? value : 0;
  }
  // Reads the start of a message. 0 if it is of another version.
  uint8_t kind() { return number<uint8_t>() == kVersion ? number<uint8_t>() : 0; }
  std::string_view bytes(size_t most) { return take(number<uint16_t>(most)); }
  std::string text() { return printable(bytes(kMaxTextBytes), kMaxTextBytes); }
  bool is_at_end() const { return sound_ && rest_.empty(); }

 private:
  std::string_view take(size_t size) {
    sound_ = sound_ && size <= rest_.size();
    const std::string_view taken = rest_.substr(0, sound_ ? size : 0);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view rest_;
  bool sound_ = true;
};

void put_load(std::string& out, const report::Load& load) {
  for (const auto measure : kMeasures) put<uint64_t>(out, std::llround(load.*measure));
}

report::Load read_load(Reader& in) {
  report::Load load;
  for (const auto measure : kMeasures)
    load.*measure = static_cast<double>(in.number<uint64_t>(uint64_t{1} << 48));
  return load;
}

void put_label(std::string& out, const report::Label& label) {
  put<uint32_t>(out, label.db);
  for (const std::string* text : {&label.command, &label.key, &label.backend})
    put_text(out, printable(*text, kShownBytes));
}

report::Label read_label(Reader& in) {
  report::Label label;
  label.db = static_cast<int>(in.number<uint32_t>(INT32_MAX));
  for (std::string* text : {&label.command, &label.key, &label.backend}) *text = in.text();
  return label;
}

}  // namespace

std::string encode(const PlacementReport& report) {
  std::string out = header(kPlacement, report.member);
  put(out, report.fingerprint);
  return out;
}

std::optional<PlacementReport> decode_placement(std::string_view bytes) {
  Reader in(bytes);
  if (in.kind() != kPlacement) return std::nullopt;
  const PlacementReport report{in.number<uint64_t>(), in.number<uint64_t>()};
  return in.is_at_end() ? std::optional(report) : std::nullopt;
}

std::string encode(const LoadReport& report) {
  std::string out = header(kLoads, report.member);
  put<uint8_t>(out, report.rows.size());
  for (const report::LoadRow& row : report.rows) {
    put(out, row.id);
    put<uint8_t>(out, row.hot_since ? 1 + static_cast<uint8_t>(row.reason) : 0);
    put_load(out, row.load);
    put_label(out, *row.label);
  }
  return out;
}

std::optional<LoadReport> decode_loads(std::string_view bytes) {
  Reader in(bytes);
  if (in.kind() != kLoads) return std::nullopt;
  LoadReport report{in.number<uint64_t>()};
  report.rows.resize(in.number<uint8_t>(kMaxLoads));
  for (report::LoadRow& row : report.rows) {
    row.id = in.number<uint64_t>();
    if (const auto reason = in.number<uint8_t>(3); reason > 0) {
      row.reason = static_cast<report::Reason>(reason - 1);
      row.hot_since = Time();
    }
    row.load = read_load(in);
    row.label = std::make_shared<report::Label>(read_label(in));
  }
  return in.is_at_end() ? std::optional(std::move(report)) : std::nullopt;
}

std::string encode(const PartyReport& report) {
  std::string out = header(kParties, report.member);
  put<uint8_t>(out, report.rows.size());
  for (const report::PartyRow& row : report.rows) {
    const report::Party& party = *row.party;
    put(out, row.id);
    put<uint8_t>(out, party.is_prefix ? 2 : row.is_on_several_hosts ? 1 : 0);
    put<uint32_t>(out, party.db);
    for (const std::string* text : {&party.client, &party.user, &party.host, &party.prefix})
      put_text(out, printable(*text, kShownBytes));
    put_load(out, row.load);
    const auto shards = std::span(row.shards).first(std::min(row.shards.size(), kMaxShardsOfParty));
    put<uint8_t>(out, shards.size());
    for (const auto& [backend, load] : shards) {
      put_text(out, printable(backend, kShownBytes));
      put_load(out, load);
    }
  }
  return out;
}

std::optional<PartyReport> decode_parties(std::string_view bytes) {
  Reader in(bytes);
  if (in.kind() != kParties) return std::nullopt;
  PartyReport report{in.number<uint64_t>()};
  report.rows.resize(in.number<uint8_t>(kMaxParties));
  for (report::PartyRow& row : report.rows) {
    row.id = in.number<uint64_t>();
    const auto sort = in.number<uint8_t>(2);
    row.is_on_several_hosts = sort == 1;
    report::Party party{.is_prefix = sort == 2};
    party.db = static_cast<int>(in.number<uint32_t>(INT32_MAX));
    for (std::string* text : {&party.client, &party.user, &party.host, &party.prefix})
      *text = in.text();
    row.party = std::make_shared<report::Party>(std::move(party));
    row.load = read_load(in);
    row.shards.resize(in.number<uint8_t>(kMaxShardsOfParty));
    for (auto& shard : row.shards) shard = {in.text(), read_load(in)};
  }
  return in.is_at_end() ? std::optional(std::move(report)) : std::nullopt;
}

std::string encode(const Message& message) {
  std::string out = header(message.evicted_key ? kEviction : kReport, message.member);
  if (message.evicted_key) {
    put_text(out, *message.evicted_key);
    return out;
  }
  put_text(out, printable(message.name, kShownBytes));
  put(out, message.qps);
  put<uint8_t>(out, message.counts.size());
  for (const Message::Count& count : message.counts) {
    put(out, count.command);
    put(out, count.requests);
  }
  put<uint8_t>(out, message.labels.size());
  for (const auto& [command, label] : message.labels) {
    put(out, command);
    put_label(out, label);
  }
  return out;
}

std::optional<Message> decode(std::string_view bytes) {
  Reader in(bytes);
  const uint8_t kind = in.kind();
  Message message{in.number<uint64_t>()};
  if (kind == kEviction) {
    message.evicted_key = in.bytes(command::kMaxCachedBytes);
  } else if (kind == kReport) {
    message.name = in.text();
    message.qps = in.number<uint32_t>();
    message.counts.resize(in.number<uint8_t>(kMaxCounts));
    for (Message::Count& count : message.counts)
      count = {in.number<uint64_t>(), in.number<uint32_t>()};
    message.labels.resize(in.number<uint8_t>(kMaxLabels));
    for (auto& [command, label] : message.labels) {
      command = in.number<uint64_t>();
      label = read_label(in);
    }
  } else {
    return std::nullopt;
  }
  return in.is_at_end() ? std::optional(std::move(message)) : std::nullopt;
}

}  // namespace heatsink::fleet
