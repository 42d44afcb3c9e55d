#pragma once

#include "heatsink/backend/connection/connection.h"
#include "heatsink/base/text.h"
#include "heatsink/resp/encode.h"
#include "heatsink/resp/reply_scanner.h"

namespace heatsink::backend {

// Learns from a server's maxmemory-policy whether it minds how its keys are used.
class EvictionPolicy {
 public:
  enum class Kind : uint8_t { kIgnoresUse, kByRecency, kByFrequency };

  explicit EvictionPolicy(Connection& connection) : connection_(connection) {}

  Kind kind() const { return kind_; }
  // Asks the server, unless it has lately.
  void refresh() {
    const Time now = connection_.peer().loop().now();
    if (now < ask_at_) return;
    ask_at_ = now + Seconds(5);
    const auto on_info = [this](const resp::Reply& reply) {
      if (resp::is_error(reply.bytes)) return;
      std::string_view text = reply.bytes;
      take_until(text, "\nmaxmemory_policy:");
      const std::string_view name = take_until(text, "\r");
      kind_ = name.ends_with("-lfu")   ? Kind::kByFrequency
              : name.ends_with("-lru") ? Kind::kByRecency
                                       : Kind::kIgnoresUse;
    };
    connection_.send(on_info).append(resp::command({"INFO", "memory"}));
  }

 private:
  Connection& connection_;
  Kind kind_ = Kind::kIgnoresUse;
  Time ask_at_;
};

}  // namespace heatsink::backend
