#include "heatsink/twemproxy/probe.h"

#include <hiredis/hiredis.h>

#include <memory>

namespace heatsink::twemproxy {

std::optional<bool> selects_without_login(std::span<const config::Backend> servers, int64_t db) {
  constexpr size_t kMostTried = 3;
  constexpr timeval kPatience{0, 300'000};
  for (const config::Backend& server : servers.first(std::min(servers.size(), kMostTried))) {
    const net::Address& at = server.address;
    const std::unique_ptr<redisContext, void (*)(redisContext*)> link(
        at.is_unix() ? redisConnectUnixWithTimeout(at.host.c_str(), kPatience)
                     : redisConnectWithTimeout(at.host.c_str(), at.port, kPatience),
        redisFree);
    if (!link || link->err != 0 || redisSetTimeout(link.get(), kPatience) != REDIS_OK) continue;
    const std::unique_ptr<redisReply, void (*)(void*)> reply(
        static_cast<redisReply*>(redisCommand(link.get(), "SELECT %s", std::to_string(db).c_str())),
        freeReplyObject);
    if (reply && reply->type == REDIS_REPLY_STATUS) return true;
    if (reply && reply->type == REDIS_REPLY_ERROR &&
        std::string_view(reply->str).starts_with("NOAUTH"))
      return false;
  }
  return std::nullopt;
}

}  // namespace heatsink::twemproxy
