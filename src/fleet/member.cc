#include "heatsink/fleet/member.h"

#include <glog/logging.h>
#include <unistd.h>

#include "heatsink/config/placement.h"
#include "heatsink/net/socket.h"
#include "heatsink/resp/encode.h"

namespace heatsink::fleet {
namespace {

constexpr Millis kReportPeriod{250};
constexpr size_t kMostReportsOut = 8;
constexpr size_t kMostEvictionsOut = 1024;

backend::Target target_of(const config::Config& config) {
  backend::Target target(config, "", config.fleet_redis);
  target.kind = "the fleet's Redis";
  target.user = config.fleet_user;
  target.password = config.fleet_password;
  target.tls = config.fleet_tls ? config.tls_for_backends : nullptr;
  return target;
}

std::string name_of(const config::Config& config) {
  const net::Address& address = config.listen.empty() ? config.tls_listen : config.listen;
  return concat({net::host_name(), " ", address.text,
                 config.reuse_port ? " pid " + std::to_string(getpid()) : ""});
}

std::string channel_of(const config::Config& config) {
  return "__heatsink__:fleet:" + config.fleet_name;
}

// Commands that are hot here anyway get only half of the report, if the others need the rest in
// order to be found hot.
void keep_most_telling(std::vector<hot::WarmCommand>& commands) {
  const auto half = commands.begin() + kMaxCounts / 2;
  std::ranges::nth_element(commands, half, std::greater(), &hot::WarmCommand::requests);
  std::ranges::nth_element(
      half, commands.begin() + kMaxCounts, commands.end(), std::greater(),
      [](const hot::WarmCommand& warm) { return std::pair(!warm.is_hot_alone, warm.requests); });
  commands.resize(kMaxCounts);
}

}  // namespace

Member::Member(net::Loop& loop, const config::Config& config, hot::HotCache& cache,
               hot::LoadTable& loads, std::function<report::PartyRows()> own_parties,
               report::ProxyCounters& counters)
    : cache_(cache),
      loads_(loads),
      own_parties_(std::move(own_parties)),
      counters_(counters),
      id_(random_seed()),
      name_(name_of(config)),
      channel_(channel_of(config)),
      placement_(config::placement_fingerprint(config)),
      tally_(id_),
      timer_(loop, [this] { tick(); }),
      server_(loop, target_of(config), backend::no_observer()) {
  request_totals_.fill(counters.requests);
  connection().set_listener(this);
  timer_.start_every(kReportPeriod);
  tick();
}

bool Member::configure(const config::Config& config) {
  if (channel_ != channel_of(config) || !server_.target().is_like(target_of(config))) return false;
  server_.update(target_of(config));
  placement_ = config::placement_fingerprint(config);
  return true;
}

void Member::tick() {
  const Time now = server_.loop().now();
  tally_.expire(now);
  cache_.set_requests_elsewhere(
      [this](uint64_t command) { return tally_.requests_elsewhere(command); });
  if (!std::exchange(subscribed_, true)) {
    const auto on_answer = [this](const resp::Reply& reply) {
      status_.connected = subscribed_ = !resp::is_error(reply.bytes);
      if (!subscribed_) status_.last_error = printable(resp::first_line(reply.bytes), 512);
    };
    connection().send(on_answer).append(resp::command({"SUBSCRIBE", channel_}));
  }
  Message report = own_report();
  // With nothing to tell, a report once a second shows that this member is alive.
  const bool has_news = std::exchange(had_counts_, !report.counts.empty()) || had_counts_;
  const bool starts_second = ticks_++ % request_totals_.size() == 0;
  if ((starts_second || has_news) && connection().in_flight() < kMostReportsOut) {
    ++status_.reports_sent;
    publish(encode(report));
    if (starts_second) publish(encode(PlacementReport{id_, placement_}));
  }
  tally_.add(std::move(report), now);
  tally_.set_placement({id_, placement_});
  pool_loads();
  if (ticks_ % 2 == 0) pool_parties();
}

void Member::pool_parties() {
  PartyReport report{id_, own_parties_()};
  report::keep_heaviest(report.rows, kMaxParties / 2);
  if (!report.rows.empty() && connection().in_flight() < kMostReportsOut) publish(encode(report));
  party_tally_.add(std::move(report), server_.loop().now());
  party_tally_.sum_up(server_.loop().now());
}

void Member::pool_loads() {
  LoadReport report{id_, loads_.rows(true)};
  report.rows.resize(std::min(report.rows.size(), kMaxLoads));
  if (!report.rows.empty() && connection().in_flight() < kMostReportsOut) publish(encode(report));
  load_tally_.add(std::move(report), server_.loop().now());
  load_tally_.sum_up(server_.loop().now());
  loads_.set_load_elsewhere([this](uint64_t id) { return load_tally_.elsewhere(id); });
}

Message Member::own_report() {
  uint64_t& a_second_ago = request_totals_[ticks_ % request_totals_.size()];
  Message report{.member = id_,
                 .name = name_,
                 .qps = static_cast<uint32_t>(counters_.requests - a_second_ago)};
  a_second_ago = counters_.requests;
  // If every member leaves out the commands below this fraction of min_qps, a sum is short by at
  // most a quarter of min_qps.
  const size_t divisor = 4 * std::max<size_t>(tally_.member_count(), 1);
  std::vector<hot::WarmCommand> commands = cache_.warm_commands(divisor);
  if (commands.size() > kMaxCounts) {
    ++counters_.overflows[report::Overflow::kFleet];
    keep_most_telling(commands);
  }
  for (const hot::WarmCommand& warm : commands) {
    report.counts.push_back({warm.fleet_id, warm.requests});
    if (warm.label != nullptr && report.labels.size() < kMaxLabels &&
        tally_.needs_label(warm.fleet_id, server_.loop().now())) {
      report.labels.push_back({warm.fleet_id, *warm.label});
    }
  }
  return report;
}

void Member::evict(std::string_view key) {
  if (key.size() > command::kMaxCachedBytes) return;  // No member can have cached such a long key.
  if (connection().in_flight() >= kMostEvictionsOut) {
    ++counters_.overflows[report::Overflow::kFleet];
    return;
  }
  publish(encode(Message{id_, std::string(key)}),
          "HOTKEYS EVICT may not have reached the other members: ");
}

void Member::publish(std::string_view message, std::string_view on_failure) {
  const auto on_answer = [this, on_failure](const resp::Reply& reply) {
    status_.connected = subscribed_ && !resp::is_error(reply.bytes);
    if (!resp::is_error(reply.bytes)) return;
    status_.last_error = printable(resp::first_line(reply.bytes), 512);
    if (on_failure.empty()) return;
    LOG_EVERY_T(WARNING, 1) << on_failure << status_.last_error;
  };
  connection().send(on_answer).append(resp::command({"PUBLISH", channel_, message}));
}

bool Member::intercept(std::string_view message) {
  constexpr std::string_view kStart = ">3\r\n$7\r\nmessage\r\n";
  if (!message.starts_with(kStart)) return false;
  std::string_view rest = message.substr(kStart.size());
  resp::take_value(rest);
  const std::string_view bytes = resp::text_in(rest);
  if (!hear(decode(bytes)) && !hear(decode_loads(bytes)) && !hear(decode_parties(bytes)) &&
      !hear(decode_placement(bytes)))
    ++status_.reports_malformed;
  return true;
}

void Member::take_in(Message message) {
  if (message.evicted_key) {
    cache_.purge(*message.evicted_key);
    return;
  }
  ++status_.reports_received;
  if (!tally_.add(std::move(message), server_.loop().now()))
    ++counters_.overflows[report::Overflow::kFleet];
}

void Member::take_in(LoadReport report) {
  if (!load_tally_.add(std::move(report), server_.loop().now()))
    ++counters_.overflows[report::Overflow::kFleet];
}

void Member::take_in(PartyReport report) {
  if (!party_tally_.add(std::move(report), server_.loop().now()))
    ++counters_.overflows[report::Overflow::kFleet];
}

std::shared_ptr<const report::FleetStatus> Member::status() const {
  auto status = std::make_shared<report::FleetStatus>(status_);
  tally_.describe(*status);
  status->loads = load_tally_.hot_rows();
  status->parties = party_tally_.rows();
  return status;
}

}  // namespace heatsink::fleet
