#include "heatsink/routing/gather.h"

#include <algorithm>
#include <memory>

#include "heatsink/base/text.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::routing {

void Gather::Part::on_reply(const resp::Reply& reply) {
  reply_ = reply.keep();
  unanswered_ = reply.unanswered;
  if (--whole_->missing_ == 0) whole_->finish();
}

void Gather::finish() {
  const std::unique_ptr<Gather> self(this);
  const auto failed = std::ranges::find_if(parts_, resp::is_error, &Part::reply);
  if (failed != parts_.end()) {
    waiter_.on_reply({.bytes = failed->reply(), .unanswered = failed->unanswered()});
  } else if (const SharedBytes merged = merge(parts_)) {
    waiter_.on_reply(resp::Reply::of(merged));
  } else {
    waiter_.on_reply({"-ERR a backend's reply is not of the shape that this command has\r\n"});
  }
}

SharedBytes SumGather::merge(std::span<const Part> parts) {
  int64_t sum = 0;
  for (const Part& part : parts) {
    const std::optional<int64_t> count = parse_integer(resp::first_line(part.reply()));
    if (part.reply().front() != ':' || !count) return {};
    sum += *count;
  }
  return SharedBytes::copy_of(resp::Header(':', sum).view());
}

SharedBytes AgreeGather::merge(std::span<const Part> parts) {
  return SharedBytes::copy_of(parts.front().reply());
}

}  // namespace heatsink::routing
