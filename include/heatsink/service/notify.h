// Tells systemd what state the process is in. Without systemd, these do nothing.
#pragma once

#include <string_view>

#include "heatsink/base/time.h"

namespace heatsink::service {

// `status` is the line that `systemctl status` shows.
void notify_ready(std::string_view status);
// notify_ready() must follow, whether or not the reload succeeds.
void notify_reloading();
// systemd then waits at least `may_take` before it kills the process.
void notify_stopping(Duration may_take);

}  // namespace heatsink::service
