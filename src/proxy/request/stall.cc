#include "heatsink/proxy/request/stall.h"

#include <algorithm>

#include "heatsink/base/hash.h"
#include "heatsink/base/text.h"
#include "heatsink/resp/tree.h"

namespace heatsink::proxy {
namespace {

using report::SlowRequests;

constexpr size_t kMostSuspects = 32;
constexpr size_t kMostGuesses = 3;
constexpr size_t kMostMarks = 64;
// Requests that were sent within this time of each other may have reached Redis together.
constexpr Millis kSentTogether{1};
// Redis logs this much of an argument, and the time in whole seconds.
constexpr size_t kLoggedBytes = 128;
constexpr Seconds kLoggedWithin{2};

// A hash of a command's name and first arguments.
uint64_t mark_of(std::string_view name, std::span<const std::string_view> arguments) {
  uint64_t mark = hash_bytes(to_lower(name), 0);
  for (const std::string_view argument : arguments.first(std::min<size_t>(arguments.size(), 8)))
    mark = hash_bytes(argument.substr(0, kLoggedBytes), mark);
  return mark;
}

}  // namespace

// A command that is split reaches each shard with that shard's keys, so any of them may come first.
std::vector<uint64_t> Stall::marks_of(std::span<const command::Call> calls) {
  std::vector<uint64_t> marks;
  for (const command::Call& call : calls.first(std::min(calls.size(), kMostMarks))) {
    const auto args = call.request().args;
    marks.push_back(mark_of(args[0], args.subspan(1)));
    for (size_t i = 0; call.spec().splits() && i < call.key_count() && i < kMostMarks; ++i)
      marks.push_back(~mark_of(args[0], args.subspan(call.key_position(i), 1)));
  }
  return marks;
}

// A request that was sent after the cause has waited less long than the cause.
Stall::Suspect* Stall::add(Suspect suspect) {
  ++size_;
  expected_ += suspect.expected;
  const auto rank = [](const Suspect& one) {
    return std::tuple(one.cost() / Millis(1), one.entry.reply_bytes / SlowRequests::kLargeFrom,
                      one.own);
  };
  const auto position = static_cast<size_t>(
      std::ranges::upper_bound(suspects_, rank(suspect), std::greater(), rank) - suspects_.begin());
  if (position == kMostSuspects) return nullptr;
  if (suspects_.size() == kMostSuspects) suspects_.pop_back();
  return &*suspects_.insert(suspects_.begin() + static_cast<ptrdiff_t>(position),
                            std::move(suspect));
}

void Stall::on_timed(hot::Ticket ticket, Duration taken) {
  for (Suspect& suspect : suspects_) {
    if (suspect.ticket != ticket) continue;
    suspect.entry.redis_time = taken;
    expected_ += taken - suspect.expected;
  }
}

Duration Stall::longest() const {
  return std::ranges::max_element(suspects_, {}, &Suspect::own)->own;
}

void Stall::read_slow_log(std::string_view reply, const std::string& backend, int64_t unix_ms) {
  const resp::Tree tree(reply);
  for (size_t i = 0; i < tree.root().size(); ++i) {
    const resp::Node logged = tree.root().at(i);
    const Micros taken(std::clamp<int64_t>(logged.at(2).integer(), 0, INT32_MAX));
    const bool is_recent = logged.at(1).integer() >= unix_ms / 1000 - kLoggedWithin.count();
    if (!is_recent || 2 * taken < SlowRequests::kSlowFrom || logged.at(3).size() == 0) continue;
    std::vector<std::string_view> words;
    for (size_t at = 0; at < logged.at(3).size(); ++at) words.push_back(logged.at(3).at(at).text());
    const auto arguments = std::span(words).subspan(1);
    const std::array marks{
        mark_of(words[0], arguments),
        ~mark_of(words[0], arguments.first(std::min<size_t>(arguments.size(), 1)))};
    const auto named = std::ranges::find_if(suspects_, [&](const Suspect& suspect) {
      return !suspect.is_logged && taken <= *suspect.entry.round_trip + kSentTogether &&
             std::ranges::find_first_of(suspect.marks, marks) != suspect.marks.end();
    });
    if (named == suspects_.end()) {
      logged_ = std::max<Duration>(logged_, taken);
    } else {
      named->is_logged = true;
      named->entry.redis_time = taken;
      named->entry.backend = backend;
    }
  }
}

std::vector<report::SlowRequest> Stall::causes() const {
  const Duration length = longest();
  const bool has_logged = std::ranges::any_of(suspects_, &Suspect::is_logged);
  // The time that a large reply spends on the wire doesn't show in Redis's.
  const auto may_be_cause = [&](const Suspect& suspect) {
    return suspect.entry.reply_bytes >= SlowRequests::kLargeFrom ||
           (!suspect.entry.redis_time && suspect.own + kSentTogether >= length);
  };
  std::vector<report::SlowRequest> causes;
  for (const Suspect& suspect : suspects_) {
    const Duration cost =
        has_logged ? suspect.entry.redis_time.value_or(Duration()) : suspect.cost();
    if (cost >= SlowRequests::kSlowFrom || 2 * cost >= length) causes.push_back(suspect.entry);
  }
  const auto guesses = static_cast<uint32_t>(std::ranges::count_if(suspects_, may_be_cause));
  const bool knows_all = guesses < kMostSuspects;
  if (has_logged || 2 * expected_ >= length || (2 * logged_ >= length && knows_all)) return causes;

  const size_t certain = causes.size();
  for (const Suspect& suspect : suspects_) {
    if (may_be_cause(suspect) && suspect.cost() < SlowRequests::kSlowFrom &&
        2 * suspect.cost() < length && causes.size() < certain + kMostGuesses)
      causes.emplace_back(suspect.entry).among = knows_all ? guesses : size_;
  }
  return causes;
}

}  // namespace heatsink::proxy
