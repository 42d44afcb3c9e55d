#include "heatsink/proxy/client_limits.h"

#include <glog/logging.h>

#include "heatsink/proxy/transaction.h"
#include "heatsink/resp/encode.h"

namespace heatsink::proxy {
namespace {

using report::Overflow;

// A client that holds less is not the cause, whatever all of them hold.
constexpr size_t kNotableBytes = size_t{256} << 10;

size_t bytes_held_by(Client& client) {
  const std::unique_ptr<Transaction>& transaction = client.session().transaction;
  return client.stream().input_size() + client.replies().unread_bytes() +
         (transaction ? transaction->bytes : 0);
}

void cut_short(Client& client, Overflow which, std::string_view reason) {
  ++client.context().counters.overflows[which];
  LOG_EVERY_T(WARNING, 1) << "closing client " << client.id() << ": " << reason;
  client.answer(resp::error(concat({"ERR closing this connection: ", reason})));
  client.quit();
}

void free_memory(Context& context) {
  if (context.clients.contains(context.evicted_client)) return;  // Its memory is about to go.
  Client& largest = *std::ranges::max_element(context.clients, {}, [](const auto& entry) {
                       return bytes_held_by(*entry.second);
                     })->second;
  if (bytes_held_by(largest) < kNotableBytes) return;
  context.evicted_client = largest.id();
  cut_short(largest, Overflow::kClientMemory,
            "clients hold more than maxmemory_clients, and this one most");
  largest.kill();
}

}  // namespace

void enforce_limits(Client& client) {
  Context& context = client.context();
  const config::Config& config = *context.config;
  const auto input = static_cast<int64_t>(client.takes_input() ? client.stream().input_size() : 0);
  if (client.needs_auth() && input > config.max_bytes_before_auth) {
    ++context.counters.overflows[Overflow::kBeforeAuth];
    cut_short(client, Overflow::kClientInput, "it sent more than max_bytes_before_auth");
  } else if (input > config.client_query_buffer_limit) {
    cut_short(client, Overflow::kClientInput,
              "more than client_query_buffer_limit of its input is waiting");
  } else if (static_cast<int64_t>(client.replies().unread_bytes()) >
             config.client_output_buffer_limit) {
    cut_short(client, Overflow::kClientOutput,
              "more than client_output_buffer_limit of its replies is unread");
    client.kill();
  }
  if (bytes_held_by(client) >= kNotableBytes &&
      Pool::held_bytes() > config.maxmemory_clients + context.cache.counters().bytes)
    free_memory(context);
}

[[gnu::noinline]] void refuse_input(Client& client, const resp::ScanSpace& space) {
  using enum resp::ScanSpace::Limit;
  report::ProxyCounters& counters = client.context().counters;
  ++counters.protocol_errors;
  if (space.exceeded == kRequestSize) ++counters.overflows[Overflow::kRequestSize];
  if (space.exceeded == kArguments) ++counters.overflows[Overflow::kArguments];
  if (space.exceeded == kBeforeAuth) ++counters.overflows[Overflow::kBeforeAuth];
  client.answer(resp::error(space.error));
  client.quit();
}

}  // namespace heatsink::proxy
