#include "heatsink/service/notify.h"

#include <systemd/sd-daemon.h>

#include <string>

#include "heatsink/base/text.h"
#include "heatsink/base/time.h"

namespace heatsink::service {

void notify_ready(std::string_view status) {
  sd_notify(0, concat({"READY=1\nSTATUS=", status}).c_str());
}

void notify_reloading() {
  const Micros now = std::chrono::floor<Micros>(Clock::now().time_since_epoch());
  sd_notify(0, ("RELOADING=1\nMONOTONIC_USEC=" + std::to_string(now.count())).c_str());
}

void notify_stopping(Duration may_take) {
  const std::string micros = std::to_string(std::chrono::floor<Micros>(may_take).count());
  sd_notify(
      0, ("STOPPING=1\nSTATUS=Answering the last requests\nEXTEND_TIMEOUT_USEC=" + micros).c_str());
}

}  // namespace heatsink::service
