// A reload whose outcome the asker learns, so that `systemctl reload` can fail.
//
// The asker binds a datagram socket to an abstract name that the kernel picks, and sends SIGHUP
// with that name as the signal's value. The process reloads, and sends its verdict there. So the
// process listens on nothing more, and only those who may signal it can ask.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>

#include "heatsink/net/fd.h"
#include "heatsink/net/loop.h"

namespace heatsink::service {

// Calls `reload` for each SIGHUP, one at a time. `reload` ends by reporting why the conf file was
// refused, or nothing if it was accepted.
class ReloadWatch {
 public:
  using Done = std::function<void(const std::string& refusal)>;
  using Reload = std::function<void(Done)>;

  // This blocks the signal, so it must run before any other thread starts. Throws Error.
  ReloadWatch(net::Loop& loop, Reload reload);

 private:
  void on_signal();

  Reload reload_;
  net::Fd signals_;
  net::Fd verdicts_;  // Opened now, since clients may have taken every descriptor by then.
  net::Event ready_;
};

// Has a running heatsink reload, and waits. Throws Error unless it accepted its conf file.
void ask_to_reload(pid_t process);

}  // namespace heatsink::service
