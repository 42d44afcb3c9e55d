#include "heatsink/forecast/forecast.h"

#include "heatsink/base/text.h"
#include "heatsink/report/shown.h"

namespace heatsink::forecast {
namespace {

constexpr size_t kMostConnections = 65'536;
constexpr size_t kMostGuessedCommands = 256;
constexpr size_t kMostRowsReported = 100;
// A setting is suggested only if it lowers the share of requests that reach Redis by this many
// percentage points.
constexpr double kLeastGain = 2;
// A client's commands that run closer together than this came in one pipeline. A script or a large
// value takes longer.
constexpr Micros kWithinAPipeline{12};
constexpr size_t kLongestPipeline = 1024;

// heatsink answers the rest of its own commands, such as PING and SELECT, by itself.
bool reaches_redis(const command::Spec& spec) {
  return spec.is_remote() || spec.name == "multi" || spec.name == "exec" ||
         spec.name.ends_with("watch") || spec.name.ends_with("subscribe") || spec.name == "wait";
}

}  // namespace

Forecast::Forecast(const config::Config& config, Time start) : config_(config), start_(start) {
  options_.emplace_back(Json::Value(), "", config_, *this);
  add_options();
}

// Each option includes the changes of the one before it, and adds another.
void Forecast::add_options() {
  const config::Config defaults;
  config::Config next = config_;
  Json::Value changes;
  const auto change = [&](const char* name, int64_t& setting, int64_t value) {
    if (setting != value) changes[name] = setting = value;
  };
  const auto add = [&](const char* price) {
    if (changes != options_.back().changes) options_.emplace_back(changes, price, next, *this);
  };
  if (next.cache_count == 0) change("cache_count", next.cache_count, defaults.cache_count);
  if (!std::exchange(next.tracking, true)) changes["tracking"] = true;
  if (next.consistency == config::Consistency::kLinearizable) {
    next.consistency = config::Consistency::kCoherent;
    changes["consistency"] = "coherent";
  }
  add("A write that goes around heatsink then shows only when Redis reports it.");
  change("min_qps", next.min_qps, std::min<int64_t>(next.min_qps, 100));
  add("More keys are then listed as hot.");
  change("min_qps", next.min_qps, std::min<int64_t>(next.min_qps, 10));
  change("expire_ms", next.expire_ms, std::max<int64_t>(next.expire_ms, 5000));
  change("cache_count", next.cache_count, std::max<int64_t>(next.cache_count, 10'000));
  add("That takes more memory, and makes more writes wait for other instances.");
  if (next.consistency != config::Consistency::kCoherent) return;
  next = config_;
  changes = {};
  next.consistency = config::Consistency::kEventual;
  changes["consistency"] = "eventual";
  add("A hot read may then be expire_ms old, even after its client's own write.");
}

// Guesses at a command that the table lacks. It is taken to write the key in its first argument if
// it is a module's, is DELEX, or is named like a command for hashes, streams or vectors.
const command::Spec* Forecast::spec_of(command::Args args) {
  using command::Effect;
  static constexpr command::Spec kOther{"other", -1, command::Route::kAnyShard};
  static constexpr command::Spec kOtherOfConnection{"client|other", -1, command::Route::kOwn};
  const command::Spec* spec = catalog_.find(args);
  if (spec != nullptr) return spec->accepts(args.size()) ? spec : &kOther;
  const std::string name = to_lower(printable(args[0], 64));
  if (name == "client") return &kOtherOfConnection;
  if (guessed_.size() == kMostGuessedCommands && !guessed_.contains(name)) return &kOther;
  if (args.size() < 2) return &kOther;
  const auto [guess, is_new] = guessed_.try_emplace(name);
  if (is_new) {
    const bool is_cached = std::ranges::count(config_.cache_commands, name) > 0;
    const bool only_reads =
        name.ends_with("get") || name.ends_with("ttl") || name.ends_with("exists");
    const bool has_key = name.find('.') != std::string::npos || name.find_first_of("dhvx") == 0;
    guess->second = {guess->first,
                     -2,
                     command::Route::kByKeys,
                     is_cached    ? Effect::kPureRead
                     : only_reads ? Effect::kRead
                                  : Effect::kWrite,
                     {command::KeySpec::Kind::kRange, 1, 1, 1},
                     0,
                     static_cast<uint32_t>(command::kCounters + guessed_.size())};
    if (!has_key) guess->second = kOther;
  }
  return &guess->second;
}

Connection& Forecast::connection_of(const Line& line) {
  const uint64_t id = hash_bytes(line.client, 0);
  if (Connection* known = connections_.find(id)) return *known;
  if (connections_.size() == kMostConnections) connections_.drop_oldest();
  std::string_view host = line.client;
  if (!line.is_from_unix_socket()) host = host.substr(0, host.rfind(':'));
  const std::string_view ip = host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
  return connections_.put(
      id, {id, printable(host), config_.quotas.empty() ? std::nullopt : net::Endpoint::of_ip(ip)});
}

// Applies the call's effect on its connection's state, such as entering MULTI.
void Forecast::follow(const Line& line, const command::Call& call, Connection& connection) {
  const std::string_view name = call.spec().name;
  const auto args = call.request().args;
  if (name == "multi") connection.transaction = Connection::Transaction{};
  if (name == "exec" || name == "discard") connection.transaction.reset();
  if (name == "watch" && !connection.watched) connection.watched.emplace();
  if (name == "exec" || name == "discard" || name == "unwatch") connection.watched.reset();
  if (name == "quit" || name == "reset")
    connection = {connection.id, connection.host, connection.endpoint};
  if (line.is_from_unix_socket()) return;
  if (name == "client|setname") connection.name = printable(args[2]);
  if (name == "client|tracking") connection.is_tracking = is_option(args[2], "on");
  if (name != "hello" || args.size() < 2) return;
  connection.lane = connection.lane.with_protocol(args[1] == "3" ? resp::Protocol::kResp3
                                                                 : resp::Protocol::kResp2);
  for (size_t at = 2; at + 1 < args.size(); at += is_option(args[at], "auth") ? 3 : 2) {
    if (is_option(args[at], "setname")) connection.name = printable(args[at + 1]);
  }
}

void Forecast::take(const Line& line) {
  now_ = line.at;
  if (now_ >= tick_at_) tick(now_);
  const command::Call call(*spec_of(line.request.args), line.request);
  if (line.is_from_script()) {
    refusals_.check_within_script(line, call);
    pipeline_may_go_on_until_ = now_ + kWithinAPipeline;
    for (Option& option : options_) {
      if (call.spec().changes_keys()) option.trial.note_write(call, now_);
    }
    return;
  }
  Connection& from = connection_of(line);
  if (from.lane.db() != line.db) from.lane = from.lane.with_db(line.db);
  if (std::exchange(pipeline_of_, from.id) != from.id || now_ > pipeline_may_go_on_until_ ||
      ++pipeline_length_ == kLongestPipeline) {
    pipeline_length_ = 0;
    for (Option& option : options_) option.trial.end_pipeline(now_);
  }
  from.lines_since_pipeline = pipeline_length_ > 0 ? 0 : from.lines_since_pipeline + 1;
  pipeline_may_go_on_until_ = now_ + kWithinAPipeline + Micros(line.request.bytes.size() / 64);
  const bool is_sent = !refusals_.check(line, call, from) && run(line, call, from);
  if (call.spec().route == command::Route::kOwn) follow(line, call, from);
  from.last_seen = now_;
  count(line, call, from, is_sent);
}

// Returns whether the call reaches Redis under the conf file's own settings.
bool Forecast::run(const Line& line, const command::Call& call, Connection& from) {
  if (!reaches_redis(call.spec())) return false;
  if (call.key_count() == 0 || !call.spec().is_remote()) {
    for (Option& option : options_) {
      if (call.spec().may_change_any_key()) option.trial.note_write(call, now_);
      ++option.sent;
    }
    return true;
  }
  const uint64_t key_hash = options_.front().trial.hash_key(call.key(0));
  std::optional<Trial::Verdict> own;
  for (Option& option : options_) {
    const Trial::Verdict verdict = option.trial.run(call, key_hash, from, now_);
    option.sent += verdict.fate == Trial::Fate::kSent ? 1 : 0;
    if (!own) own = verdict;
  }
  stampedes_.note(call, from, now_);
  if (own->fate == Trial::Fate::kThrottled) refusals_.note_throttled(line, call);
  if (own->is_hot && keys_.find(id_of_key(call.key(0), line.db)) == nullptr)
    list_key(report::label_of_key(call.key(0), line.db, ""));
  return own->fate == Trial::Fate::kSent;
}

void Forecast::list_key(const report::Label& label) {
  keys_.add(label.key_id, report::describe_key(label));
}

void Forecast::count(const Line& line, const command::Call& call, const Connection& from,
                     bool is_sent) {
  ++requests_;
  const auto add = [&](Tally& tally, uint64_t id, auto name) {
    Tally::Row* row = tally.find(id);
    (row != nullptr ? *row : tally.add(id, name())).add(is_sent, now_);
  };
  add(senders_, hash_bytes(from.name.empty() ? from.host : from.name, 0), [&] {
    Json::Value name;
    name["client"] = from.name;
    name["host"] = from.host;
    return name;
  });
  for (size_t i = 0; i < call.key_count(); ++i) {
    if (Tally::Row* row = keys_.find(id_of_key(call.key(i), line.db))) row->add(is_sent, now_);
  }
  if (call.key_count() == 0) return;
  const std::string_view prefix = prefix_finder_.prefix_of(call.key(0));
  add(prefixes_, id_of_key(prefix, line.db), [&] {
    Json::Value name;
    name["prefix"] = report::shown(prefix, SIZE_MAX);
    name["db"] = line.db;
    return name;
  });
}

void Forecast::tick(Time now) {
  tick_at_ += ((now - tick_at_) / hot::kSliceLength + 1) * hot::kSliceLength;
  for (Option& option : options_) option.trial.tick(now);
  // A key may be hot though none of its commands is.
  for (const report::LoadRow& row : options_.front().trial.loads().rows()) {
    if (!row.is_kind() && keys_.find(row.label->key_id) == nullptr) list_key(*row.label);
  }
}

// Lists only the options that spare Redis notably more than the milder ones before them.
Json::Value Forecast::suggestions() const {
  Json::Value list(Json::arrayValue);
  const auto load_of = [this](const Option& option) {
    return percent_of(option.reached_redis() + option.trial.own_commands(), requests_);
  };
  double best = load_of(options_.front());
  for (const Option& option : options_) {
    if (load_of(option) > best - kLeastGain) continue;
    best = load_of(option);
    Json::Value& item = list.append(Json::objectValue);
    item["setting"] = option.changes;
    item["redis_percent"] = percent_of(option.reached_redis(), requests_);
    item["price"] = option.price;
  }
  return list;
}

Json::Value Forecast::unknowns(const Capture& capture) const {
  Json::Value list(Json::arrayValue);
  list.append(
      "Costs and reply sizes. A slow command or a large value turns hot at a lower rate, and the "
      "slow lane spares bystanders its queue.");
  list.append(
      "Administrative commands such as CONFIG and DEBUG, which MONITOR hides. heatsink refuses "
      "most until admin_commands lists them.");
  list.append(
      "What clients did before it began, such as naming themselves or turning CLIENT TRACKING on, "
      "and which user each is.");
  list.append(
      "The traffic's real speed, since MONITOR slows Redis. The forecast is for one instance; each "
      "of several sees less.");
  list.append(
      "Which keys are missing or have TTLs. A hash whose fields expire is shared, and not cached.");
  if (!guessed_.empty()) {
    std::string names;
    for (const auto& [name, spec] : guessed_)
      names += concat({names.empty() ? "" : ", ", to_upper(name)});
    list.append(concat({"What these commands do: ", names,
                        ". List those that only read in cache_commands, to have them cached."}));
  }
  if (capture.went_back())
    list.append(
        "What ran together, since its clock goes back. Merge several captures with sort -n.");
  if (capture.has_cut_line()) list.append("Its last line, which is cut short and was left out.");
  return list;
}

Json::Value Forecast::report(const Capture& capture) {
  Json::Value report;
  report["requests"] = requests_;
  report["seconds"] = to_seconds(now_ - start_);
  report["redis_percent"] = percent_of(options_.front().reached_redis(), requests_);
  report["own_commands"] = options_.front().trial.own_commands();
  report["min_qps"] = config_.min_qps;
  report["keys"] = keys_.rows(kMostRowsReported);
  report["senders"] = senders_.rows(kMostRowsReported);
  report["prefixes"] = prefixes_.rows(kMostRowsReported);
  Json::Value& stampedes = report["stampedes"] = Json::arrayValue;
  for (const report::Stampede& found : stampedes_.found()) {
    Json::Value& item = stampedes.append(report::describe_key(*found.label));
    item["times"] = found.times;
    item["wasted_rebuilds"] = found.wasted_rebuilds;
    item["miss_wait_ms"] = found.fitting_wait_ms();
  }
  report["refused"] = refusals_.rows();
  report["suggestions"] = suggestions();
  report["unknown"] = unknowns(capture);
  return report;
}

}  // namespace heatsink::forecast
