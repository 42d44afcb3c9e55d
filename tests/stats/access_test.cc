#include "heatsink/stats/access.h"

#include <gmock/gmock.h>

namespace heatsink::stats {
namespace {

int status_for(const config::Config& config, bool is_local, std::string_view path) {
  const auto refusal = refuse_caller(
      config, {.host = "10.0.0.1", .local_address = "10.0.0.1:7380", .is_local = is_local}, path);
  return refusal ? refusal->status : 200;
}

TEST(Access, OtherHostsGetOnlyTheHealthChecksUntilThereIsAPassword) {
  config::Config config;
  config.http_listen = *net::Address::parse("0.0.0.0:7380");
  for (const char* path : {"/", "/hotkeys", "/metrics", "/stats", "/slowlog", "/nope"}) {
    EXPECT_EQ(status_for(config, false, path), 403) << path;
    EXPECT_EQ(status_for(config, true, path), 200) << path;
  }
  EXPECT_THAT(refuse_caller(config, {.is_local = false}, "/")->body,
              ::testing::HasSubstr("set http_password"));
  EXPECT_EQ(status_for(config, false, "/healthz"), 200);
  EXPECT_EQ(status_for(config, false, "/readyz"), 200);

  config.protected_mode = false;
  EXPECT_EQ(status_for(config, false, "/hotkeys"), 200);
  config.http_password = "pw";
  EXPECT_EQ(status_for(config, false, "/hotkeys"), 401);
}

}  // namespace
}  // namespace heatsink::stats
