#include "simulation/meeting_redis.h"

#include "heatsink/resp/encode.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::simulation {
namespace {

std::string integer_reply(int64_t number) { return std::string(resp::Header(':', number).view()); }

std::vector<std::string> words_in(std::string_view request) {
  std::vector<std::string> words;
  for (std::string_view rest = resp::elements_of(request); !rest.empty();)
    words.emplace_back(resp::text_in(resp::take_value(rest)));
  return words;
}

}  // namespace

int MeetingRedis::write(std::array<bool, kKeys> keys, bool through_heatsink, bool is_reported) {
  const auto number = static_cast<int>(values.size());
  values.push_back(values.back());
  promised.push_back(promised.back());
  for (size_t key = 0; key < kKeys; ++key) {
    if (!keys[key]) continue;
    values.back()[key] = number;
    if (through_heatsink) promised.back()[key] = number;
    if (!is_reported) continue;
    for (Links* links : instances) links->invalidate(key);
  }
  return number;
}

size_t MeetingRedis::publish(const std::string& channel, const std::string& bytes) {
  return std::ranges::count_if(instances, [&](Links* one) { return one->hear(channel, bytes); });
}

void Links::Way::add(MeetingRedis& redis, std::function<void()> step) {
  steps.emplace_back(redis.now + delay + Micros(redis.dice.below(2000)), std::move(step));
}

bool Links::Way::take_one(Time now) {
  if (steps.empty() || now < std::max(steps.front().first, stalled_until)) return false;
  const std::function<void()> step = std::move(steps.front().second);
  steps.pop_front();
  step();
  return true;
}

Links::Links(MeetingRedis& redis, routing::Topology& placement,
             std::function<void(std::optional<std::string_view>)> on_change)
    : Backends(placement), redis_(redis), on_change_(std::move(on_change)) {
  redis_.instances.push_back(this);
  inbox_.in.delay = Millis(redis_.dice.chance(50) ? redis_.dice.below(40) : 0);
}

void Links::run_requests() {
  for (auto& [track, connection] : data_) {
    while (connection.out.take_one(redis_.now)) {
    }
  }
  while (inbox_.out.take_one(redis_.now)) {
  }
}

bool Links::deliver_one() {
  for (auto& [track, connection] : data_) {
    if (connection.in.take_one(redis_.now)) return true;
  }
  return inbox_.in.take_one(redis_.now);
}

void Links::fail_all() {
  for (auto& [track, connection] : data_) {
    connection.out.steps.clear();
    connection.in.steps.clear();
    connection.waiting.answer_all(resp::Reply::failure("-ERR lost\r\n"));
  }
}

void Links::request(Connection& on, backend::Completion done, std::function<std::string()> run) {
  on.waiting.push(std::move(done));
  on.out.add(redis_, [this, &on, run = std::move(run)] {
    if (&on == &inbox_ && is_cut_) return;
    on.in.add(redis_, [&on, reply = run()] { on.waiting.pop().answer({reply}); });
  });
}

void Links::send(const command::Call& call, const resp::Lane& lane, routing::Detour /*detour*/,
                 backend::Completion done) {
  std::vector<size_t> keys(call.key_count());
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = number_of(call.key(i));
  request(data_[lane.track()], std::move(done), [this, keys, spec = call.spec()] {
    redis_.micros += redis_.micros_per_command;
    if (spec.changes_keys()) {
      std::array written{keys.empty(), keys.empty()};
      for (const size_t key : keys) written.at(key) = true;
      return integer_reply(redis_.write(written, true, spec.name != "swapdb"));
    }
    std::string reply(spec.name == "mget" ? resp::Header('*', std::ssize(keys)).view() : "");
    for (const size_t key : keys)
      reply +=
          integer_reply(key < kKeys ? redis_.values.back()[key] : std::ssize(redis_.values) - 1);
    return reply;
  });
}

void Links::ask_lifetime(std::string_view key, const resp::Lane& lane, backend::Completion done) {
  request(data_[lane.track()], std::move(done), [this, key = number_of(key)] {
    if (key < kKeys) tracked_[key] = true;
    return integer_reply(-1);
  });
}

void Links::ask_time(routing::ShardId /*shard*/, const resp::Lane& lane, routing::Links* /*links*/,
                     backend::Completion done) {
  request(data_[lane.track()], std::move(done), [this] {
    return resp::command(
        {std::to_string(redis_.micros / 1'000'000), std::to_string(redis_.micros % 1'000'000)});
  });
}

Time Links::silent_since(routing::ShardId /*shard*/, const resp::Lane& lane) const {
  const auto known = data_.find(lane.track());
  const bool is_stuck = known != data_.end() && !known->second.waiting.empty() &&
                        redis_.now < known->second.out.stalled_until;
  return is_stuck ? Time() : Time::max();
}

void Links::invalidate(size_t key) {
  if (std::exchange(tracked_[key], false) && !is_cut_)
    push([this, key] { on_change_(key == 0 ? "a" : "b"); });
}

bool Links::hear(const std::string& channel, const std::string& bytes) {
  if (!channels_.contains(channel)) return false;
  push([this, channel, bytes] { guest->on_message(channel, bytes); });
  return true;
}

void Links::ask(std::string_view request_bytes, backend::Completion done) {
  request(inbox_, std::move(done),
          [this, words = words_in(request_bytes)] { return run_on_inbox(words); });
}

std::string Links::run_on_inbox(const std::vector<std::string>& words) {
  if (words[0] == "SSUBSCRIBE" && !(may_use_shard_channels && redis_.has_shard_channels))
    return "-NOPERM not on this channel\r\n";
  if (words[0].ends_with("SUBSCRIBE")) {
    channels_.insert(words[1]);
    push([this] { is_tracking_ = true; });
    return ">0\r\n";
  }
  if (words[0].ends_with("PUBLISH"))
    return integer_reply(static_cast<int64_t>(redis_.publish(words[1], words[2])));
  if (words[1] == "SHARDCHANNELS") return "*0\r\n";
  return "*2\r\n+channel\r\n" +
         integer_reply(std::ranges::count_if(
             redis_.instances, [&](Links* one) { return one->channels_.contains(words[2]); }));
}

void Links::cut_inbox() {
  if (std::exchange(is_cut_, true)) return;
  channels_.clear();
  push([this] { close(); });
}

void Links::close() {
  inbox_.out.steps.clear();
  inbox_.in.steps.clear();
  channels_.clear();
  is_cut_ = is_tracking_ = false;
  on_change_(std::nullopt);
  guest->on_closed("it was cut", false);
  inbox_.waiting.answer_all(resp::Reply::failure("-ERR lost\r\n"));
}

}  // namespace heatsink::simulation
