#include "heatsink/proxy/prewarmer.h"

#include <glog/logging.h>

#include <optional>

#include "heatsink/base/text.h"
#include "heatsink/command/call.h"
#include "heatsink/config/prewarm_cost.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/lane.h"
#include "heatsink/resp/reply.h"
#include "heatsink/routing/fanout/questions.h"
#include "heatsink/routing/fanout/refusal.h"

namespace heatsink::proxy {

void Prewarmer::configure(const config::Config& config) {
  db_ = static_cast<int>(config.redis_db);
  requests_.clear();
  for (const config::Words& words : config.prewarm) requests_.emplace_back(words);
  timer_.cancel();
  if (requests_.empty()) return;
  timer_.start_every(config::prewarm_period(config));
}

void Prewarmer::warm_all() {
  if (!topology_.is_located()) return;
  const bool may_ask = loop_.now() >= next_question_;
  if (may_ask) next_question_ = loop_.now() + Seconds(1);
  for (const resp::OwnedRequest& owned : requests_) {
    const resp::Request request = owned.get();
    if (const command::Spec* spec = catalog_.find(request.args)) {
      warm(*spec, request);
    } else if (may_ask) {
      routing::ask_any(
          topology_, {resp::command({"COMMAND", "INFO", request.args[0]})},
          [&catalog = catalog_](const resp::Reply& reply) { catalog.learn(reply.bytes); });
    }
  }
}

void Prewarmer::warm(const command::Spec& spec, const resp::Request& request) {
  std::optional<command::Call> call;
  if (spec.accepts(request.args.size())) call.emplace(spec, request);
  if (!call || !call->is_cacheable() || call->key_count() == 0 ||
      !routing::refusal(topology_, *call, db_).empty()) {
    LOG_EVERY_T(WARNING, 60) << "cannot prewarm " << printable(request.args[0])
                             << ": it is not a cacheable read of keys that are kept together";
    return;
  }
  for (const resp::Protocol protocol : {resp::Protocol::kResp2, resp::Protocol::kResp3})
    data_.prewarm(*call, resp::Lane(db_, protocol));
}

}  // namespace heatsink::proxy
