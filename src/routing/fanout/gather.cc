#include "heatsink/routing/fanout/gather.h"

#include <algorithm>

#include "heatsink/resp/reply.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::routing {

backend::Completion Gather::part() {
  parts_->all.emplace_back();
  return [parts = parts_, i = parts_->all.size() - 1](const resp::Reply& reply) {
    parts->all[i] = {reply.keep(), reply.unanswered};
  };
}

std::optional<PoolVector<std::string_view>> Gather::Parts::check() {
  const auto fail = [this](const Part& part) {
    std::move(done).answer({.bytes = part.reply.view(), .unanswered = part.unanswered});
    return std::nullopt;
  };
  PoolVector<std::string_view> replies;
  replies.reserve(all.size());
  for (const Part& part : all) {
    if (!resp::is_error(part.reply.view())) {
      replies.push_back(part.reply.view());
    } else if (tolerate != Tolerate::kErrors &&
               (tolerate != Tolerate::kShardsDown || !part.unanswered)) {
      // A refusal comes first, or another shard's outage would hide that a right has been
      // withdrawn.
      const auto refused = std::ranges::find_if(
          all, [](const Part& each) { return each.reply.view().starts_with("-NOPERM"); });
      return fail(refused != all.end() ? *refused : part);
    }
  }
  if (!replies.empty() || all.empty()) return replies;
  // Where only one shard is concerned, the others say that they aren't.
  const auto concerned = std::ranges::find_if(
      all, [](const Part& part) { return !part.reply.view().starts_with("-NOTBUSY"); });
  return fail(concerned != all.end() ? *concerned : all.front());
}

void Gather::Parts::answer(const SharedBytes& merged) {
  std::move(done).answer(
      merged ? resp::Reply::of(merged)
             : resp::Reply{"-ERR a backend's reply is not of the shape that this command has\r\n"});
}

}  // namespace heatsink::routing
