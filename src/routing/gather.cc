#include "heatsink/routing/gather.h"

#include <algorithm>
#include <memory>

#include "heatsink/resp/reply_scanner.h"
#include "heatsink/resp/writer.h"

namespace heatsink::routing {

void Gather::Part::on_reply(const resp::Reply& received) {
  reply = received.keep();
  unanswered = received.unanswered;
  if (--whole->missing_ == 0) whole->finish();
}

void Gather::finish() {
  const std::unique_ptr<Gather> self(this);
  const auto fail = [this](const Part& part) {
    waiter_.on_reply({.bytes = part.reply.view(), .unanswered = part.unanswered});
  };
  PoolVector<std::string_view> replies;
  replies.reserve(parts_.size());
  for (const Part& part : parts_) {
    if (!resp::is_error(part.reply.view())) {
      replies.push_back(part.reply.view());
    } else if (tolerate_ != Tolerate::kErrors &&
               (tolerate_ != Tolerate::kShardsDown || !part.unanswered)) {
      return fail(part);
    }
  }
  if (replies.empty()) {
    // Where only one shard is concerned, the others say that they aren't.
    const auto concerned = std::ranges::find_if(
        parts_, [](const Part& part) { return !part.reply.view().starts_with("-NOTBUSY"); });
    fail(concerned != parts_.end() ? *concerned : parts_.front());
  } else if (const SharedBytes merged = merge(replies)) {
    waiter_.on_reply(resp::Reply::of(merged));
  } else {
    waiter_.on_reply({"-ERR a backend's reply is not of the shape that this command has\r\n"});
  }
}

SharedBytes first_reply(Replies replies) { return SharedBytes::copy_of(replies.front()); }

SharedBytes sum_of_integers(Replies replies) {
  int64_t sum = 0;
  for (const std::string_view reply : replies) {
    if (reply.front() != ':') return {};
    sum += resp::number_in(reply);
  }
  return resp::Writer().integer(sum).share();
}

SharedBytes joined_lists(Replies replies) {
  int64_t size = 0;
  for (const std::string_view reply : replies) {
    if (reply.front() != '*' || resp::number_in(reply) < 0) return {};
    size += resp::number_in(reply);
  }
  resp::Writer list;
  list.array(size);
  for (const std::string_view reply : replies) list.append(resp::elements_of(reply));
  return list.share();
}

}  // namespace heatsink::routing
