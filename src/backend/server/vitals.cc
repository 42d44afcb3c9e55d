#include "heatsink/backend/server/vitals.h"

#include <algorithm>

#include "heatsink/base/text.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::backend {
namespace {

constexpr Millis kAskedWhileBusy{950};
constexpr Seconds kAskedWhileIdle{10};
// Writes may be rare, so a refusal stands this long after the last sign of its cause.
constexpr Seconds kRefusalStands{5};
// In the order of report::kWriteRefusals. A script may return any code, but hardly these words.
constexpr std::array<std::string_view, report::kWriteRefusals.size()> kRefusalTexts{
    "OOM command not allowed", "MISCONF ", "READONLY You can't write", "NOREPLICAS Not enough"};

std::string_view text_after(std::string_view info, std::string_view name) {
  take_until(info, name);
  return info.substr(0, info.find_first_of(",\r"));
}

uint64_t number_after(std::string_view info, std::string_view name) {
  return std::max<int64_t>(parse_integer(text_after(info, name)).value_or(0), 0);
}

}  // namespace

void Vitals::refresh(bool is_busy) {
  const bool is_refusing = now() < write_error_stands_until_;
  const Duration period = is_busy || is_refusing ? Duration(kAskedWhileBusy) : kAskedWhileIdle;
  if (connection_.in_flight() > 0 || (asked_at_ != Time() && now() - asked_at_ < period)) return;
  asked_at_ = now();
  // One section at a time, since Redis 6 takes no more.
  if (memory_ && memory_->most > 0) {
    if (memory_->policy.starts_with("volatile")) ask("keyspace", &Vitals::read_keyspace);
    ask("stats", &Vitals::read_evictions);
  }
  if (is_refusing_with("READONLY")) ask("replication", &Vitals::read_role);
  ask("memory", &Vitals::read_memory);
}

void Vitals::ask(std::string_view section, void (Vitals::*read)(std::string_view)) {
  const auto on_info = [this, read](const resp::Reply& reply) {
    if (!resp::is_error(reply.bytes)) (this->*read)(reply.bytes);
  };
  connection_.send(on_info).append(resp::command({"INFO", section}));
}

void Vitals::read_memory(std::string_view info) {
  const uint64_t used = number_after(info, "\nused_memory:");
  if (used == 0) return;
  report::MemoryStatus& memory = memory_ ? *memory_ : memory_.emplace();
  memory.read_at = now();
  memory.used = used;
  memory.most = number_after(info, "\nmaxmemory:");
  if (memory.most == 0) memory.evictions_per_second = 0;
  memory.policy = printable(text_after(info, "\nmaxmemory_policy:"));
  const uint64_t counted =
      used - std::min(used, number_after(info, "\nmem_not_counted_for_evict:"));
  const bool evicts_any_key = memory.policy.starts_with("allkeys");
  memory.lasting = evicts_any_key ? 0 : counted;
  if (memory.policy.starts_with("volatile"))
    memory.lasting = static_cast<uint64_t>(estimate_lasting(static_cast<double>(counted)));

  // A refused write's own buffers count towards the limit, so INFO may show a little less than the
  // limit.
  const bool is_full = memory.most > 0 && counted >= memory.most - memory.most / 100;
  if (is_refusing_with("OOM") && is_full && !evicts_any_key && memory.evictions_per_second == 0)
    write_error_stands_until_ = now() + kRefusalStands;
}

void Vitals::read_evictions(std::string_view info) {
  const uint64_t evicted = number_after(info, "\nevicted_keys:");
  const uint64_t before = std::exchange(memory_->evicted_keys, evicted);
  const Time then = std::exchange(evictions_read_at_, now());
  memory_->evictions_per_second =
      then != Time() && evicted > before
          ? static_cast<double>(evicted - before) / to_seconds(now() - then)
          : 0;
}

void Vitals::read_keyspace(std::string_view info) {
  keys_ = {};
  while (!info.empty()) {
    const std::string_view line = take_until(info, "\n");
    const auto with_ttl = static_cast<double>(number_after(line, ",expires="));
    keys_.with_ttl += with_ttl;
    keys_.without_ttl += static_cast<double>(number_after(line, ":keys=")) - with_ttl;
  }
}

// Redis doesn't say how many bytes the keys without a TTL hold. So a change in its memory is put
// down to them, except as far as the keys with a TTL changed in number along with it.
double Vitals::estimate_lasting(double bytes) {
  const double change = bytes - std::exchange(estimated_at_bytes_, bytes);
  const Keys before = std::exchange(estimated_at_keys_, keys_);
  const double direction = change < 0 ? -1 : 1;
  const double with_ttl = std::max(direction * (keys_.with_ttl - before.with_ttl), 0.0);
  const double without = std::max(direction * (keys_.without_ttl - before.without_ttl), 0.0);
  lasting_ += with_ttl > 0 ? change * without / (without + with_ttl) : change;
  return lasting_ = std::clamp(lasting_, keys_.with_ttl > 0 ? 0 : bytes,
                               keys_.without_ttl > 0 || keys_.with_ttl == 0 ? bytes : 0);
}

void Vitals::read_role(std::string_view info) {
  if (is_refusing_with("READONLY") && text_after(info, "\nrole:") == "slave")
    write_error_stands_until_ = now() + kRefusalStands;
}

bool Vitals::is_refusing_with(std::string_view code) const {
  return now() < write_error_stands_until_ && write_error_.starts_with(code);
}

// MISCONF needs no INFO, since the health check's PING gets it too.
void Vitals::on_error(std::string_view error) {
  const bool quotes_another = error.starts_with("-EXECABORT Transaction discarded because of:") ||
                              error.starts_with("-ERR Error running script");
  const std::string_view line = resp::first_line(error);
  for (size_t i = 0; i < kRefusalTexts.size(); ++i) {
    const size_t at =
        line.substr(0, quotes_another ? SIZE_MAX : kRefusalTexts[i].size()).find(kRefusalTexts[i]);
    if (at == std::string_view::npos) continue;
    ++write_refusals_[i];
    std::string_view text = line.substr(at);
    if (!is_refusing_with(report::kWriteRefusals[i]))
      write_error_ = printable(take_until(text, ". "), 256);
    write_error_stands_until_ = now() + kRefusalStands;
  }
}

Vitals::Eviction Vitals::eviction() const {
  if (memory_ && memory_->policy.ends_with("-lfu")) return Eviction::kByFrequency;
  return memory_ && memory_->policy.ends_with("-lru") ? Eviction::kByRecency
                                                      : Eviction::kIgnoresUse;
}

void Vitals::describe(report::BackendStatus& status) const {
  status.memory = memory_;
  status.write_refusals = write_refusals_;
  if (now() < write_error_stands_until_) status.write_error = write_error_;
}

}  // namespace heatsink::backend
