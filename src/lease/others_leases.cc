#include "heatsink/lease/others_leases.h"

#include <glog/logging.h>

#include <algorithm>

namespace heatsink::lease {
namespace {

constexpr size_t kMostHolders = 4096;

}  // namespace

// `visit` may erase the key that it is given.
template <typename Visit>
void OthersLeases::for_each(const KeyHashes* keys, Visit visit) {
  if (keys == nullptr) {
    for (auto key = keys_.begin(); key != keys_.end();) visit(key++);
    return;
  }
  for (const uint64_t hash : *keys) {
    if (const auto key = keys_.find(hash); key != keys_.end()) visit(key);
  }
}

void OthersLeases::give_notice(const KeyHashes* keys) {
  std::vector<Notice> due;
  for_each(keys, [&](Keys::iterator entry) {
    Key& key = entry->second;
    if (key.notice != 0 || key.holders.empty()) return;
    if (due.empty() || due.back().keys.size() == kMostKeysInAMessage)
      due.push_back({++notices_sent_});
    key.notice = notices_sent_;
    key.is_open = true;
    due.back().keys.push_back(entry->first);
    due.back().awaited.insert(key.holders.begin(), key.holders.end());
  });
  for (Notice& notice : due) {
    presence_.publish({Message::Type::kWrite, notice.number, notice.keys},
                      [this, number = notice.number](size_t /*members*/) {
                        if (notices_.empty() || number < notices_.front().number) return;
                        host_.ring_at(notices_[number - notices_.front().number].heard_by_all =
                                          host_.clock.now() + kHeardByAll);
                      });
    notices_.push_back(std::move(notice));
  }
}

bool OthersLeases::is_settled(const KeyHashes* keys) const {
  if (notices_.empty() || !guard_is_on("a write waits for its holders")) return true;
  return keys != nullptr && std::ranges::none_of(*keys, [&](uint64_t hash) {
           const auto key = keys_.find(hash);
           return key != keys_.end() && key->second.notice >= notices_.front().number;
         });
}

void OthersLeases::conclude(const KeyHashes* keys) {
  KeyHashes done;
  for_each(keys, [&](Keys::iterator key) {
    if (!key->second.is_open ||
        (host_.is_being_written(key->first) && guard_is_on("a key is done after its last write")))
      return;
    done.push_back(key->first);
    key->second.notice = 0;
    key->second.is_open = false;
    erase_if_unused(key);
  });
  if (!done.empty()) presence_.publish({Message::Type::kDone, 0, std::move(done)});
}

void OthersLeases::on_message(const Message& message) {
  using enum Message::Type;
  if (message.type == kJoin) {
    for (auto& [member, holder] : holders_) {
      if (member != message.from) end_soon(holder);
    }
  }
  if (const auto named = holders_.find(message.number);
      message.type == kEvict && named != holders_.end() && named->first != message.from)
    end_soon(named->second);
  if (message.from == presence_.id()) return;
  if (message.type == kLease) on_lease(message);
  if (message.type == kRelease) release(message.from, message.keys);
  if (message.type == kQuit) remove(message.from);
  if (message.type == kWriteHeard) {
    for (Notice& notice : notices_) {
      if (notice.number > message.number) break;
      notice.awaited.erase(message.from);
    }
  }
  drop_settled();
}

void OthersLeases::on_lease(const Message& message) {
  if (leases_ + message.keys.size() > kMost || holders_.size() >= kMostHolders) {
    host_.on_overflow();
    return presence_.lose_standing();  // This instance then joins anew, which ends all leases.
  }
  Holder& holder = holders_[message.from];
  KeyHashes being_written;
  for (const uint64_t hash : message.keys) {
    const auto [key, is_new] = keys_.try_emplace(hash);
    if (is_new) host_.on_leased(hash, true);
    if (holder.keys.insert(hash).second) {
      key->second.holders.push_back(message.from);
      ++leases_;
    }
    key->second.notice = 0;
    if (host_.is_being_written(hash) && guard_is_on("a write under way gets a notice"))
      being_written.push_back(hash);
  }
  give_notice(&being_written);
  presence_.answer(message, Message::Type::kLeaseHeard);
}

void OthersLeases::release(Member member, const KeyHashes& keys) {
  const auto holder = holders_.find(member);
  if (holder == holders_.end()) return;
  std::unordered_set<uint64_t>& held = holder->second.keys;
  for_each(&keys, [&](Keys::iterator key) {
    leases_ -= held.erase(key->first);
    std::erase(key->second.holders, member);
    erase_if_unused(key);
  });
  // A member doesn't answer a notice that names none of its keys.
  for (Notice& notice : notices_) {
    if (std::ranges::none_of(notice.keys, [&](uint64_t key) { return held.contains(key); }))
      notice.awaited.erase(member);
  }
  if (held.empty()) holders_.erase(holder);
}

void OthersLeases::remove(Member member) {
  if (const auto holder = holders_.find(member); holder != holders_.end())
    release(member, {holder->second.keys.begin(), holder->second.keys.end()});
}

void OthersLeases::end_soon(Holder& holder) {
  const Time now = host_.clock.now();
  holder.gone_at = std::min(
      holder.gone_at, guard_is_on("an ended lease lasts for a term") ? now + kHeardByAll : now);
  host_.ring_at(holder.gone_at);
}

void OthersLeases::erase_if_unused(Keys::iterator key) {
  if (!key->second.holders.empty() || key->second.is_open) return;
  host_.on_leased(key->first, false);
  keys_.erase(key);
}

void OthersLeases::drop_settled() {
  for (; !notices_.empty() && notices_.front().awaited.empty(); notices_.pop_front())
    host_.on_progress();
}

void OthersLeases::on_alarm() {
  const Time now = host_.clock.now();
  std::unordered_set<Member> silent;
  for (Notice& notice : notices_) {
    if (now < notice.heard_by_all) {
      host_.ring_at(notice.heard_by_all);
      break;
    }
    silent.merge(notice.awaited);
    notice.awaited.clear();
  }
  std::vector<Member> gone;
  for (const auto& [member, holder] : holders_) {
    if (holder.gone_at == Time::max() && silent.contains(member)) {
      LOG_EVERY_T(WARNING, 1) << "another instance at backend " << presence_.inbox().description()
                              << " has not answered in time, and loses its leases";
      presence_.publish({Message::Type::kEvict, member});
    }
    now >= holder.gone_at ? gone.push_back(member) : host_.ring_at(holder.gone_at);
  }
  for (const Member member : gone) remove(member);
  drop_settled();
}

void OthersLeases::forget() {
  for (const auto& [hash, key] : keys_) host_.on_leased(hash, false);
  keys_.clear();
  holders_.clear();
  notices_.clear();
  leases_ = 0;
}

}  // namespace heatsink::lease
