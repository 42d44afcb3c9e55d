#include "heatsink/proxy/remote_commands.h"

#include "heatsink/proxy/server_commands.h"
#include "heatsink/routing/forward.h"
#include "heatsink/routing/keyspace.h"

namespace heatsink::proxy {

namespace {

// Subscribers listen on every shard. A channel keeps to one, so its messages keep their order.
void publish(const routing::Path& path, const command::Call& call, backend::Waiter& waiter) {
  const routing::Place place = path.shards.placement().place_of_channel(call.request().args[1]);
  const bool needs_its_slot = routing::is_slot(place) && call.spec().name == "spublish";
  // Not the slot's owner: that can change between two messages.
  path.send_call(needs_its_slot ? place : path.any_place(place % path.shards.size()), call, waiter);
}

}  // namespace

[[gnu::noinline]] void send_remote(Context& context, const routing::Path& path,
                                   const command::Call& call, backend::Waiter& waiter) {
  using enum command::Route;
  const resp::Request& request = call.request();
  switch (call.spec().route) {
    case kAnyShard:
      return path.send_call(path.any_place(path.shards.first_healthy()), call, waiter);
    case kPublish: return publish(path, call, waiter);
    case kAllShards:
      if (call.key_count() > 0) return routing::forward(path, call, waiter);
      return routing::broadcast(path, request.bytes, waiter, routing::first_reply);
    case kAllShardsSum:
      return routing::broadcast(path, request.bytes, waiter, routing::sum_of_integers);
    case kAllShardsList:
      return routing::broadcast(path, request.bytes, waiter, routing::joined_lists);
    case kRandomKey: return routing::random_key(path, request, waiter);
    case kScan: return routing::scan(path, request, waiter);
    case kConfigGet: return config_get(path, request, waiter);
    case kInfo: return info(context, path, request, waiter);
    case kEval: return context.scripts.eval(path, call, waiter);
    case kEvalSha: return context.scripts.eval_sha(path, call, waiter);
    case kFunctionCall: return routing::run_script(path, call, waiter);
    case kFunctionLoad:
      return routing::load_script(path, request, waiter, routing::Tolerate::kNothing);
    case kScriptExists: return context.scripts.exists(path, request, waiter);
    case kScriptFlush: return context.scripts.flush(path, request, waiter);
    case kScriptLoad: return context.scripts.load(path, request, waiter);
    default: return routing::forward(path, call, waiter);
  }
}

}  // namespace heatsink::proxy
