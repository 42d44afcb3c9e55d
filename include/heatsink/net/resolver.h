// Looks host names up with getaddrinfo, so that they mean what they mean to every other program on
// the host. That call blocks and cannot be interrupted, so it runs on threads that nothing waits
// for, not even at exit.
#pragma once

#include <deque>
#include <future>
#include <map>
#include <memory>
#include <mutex>

#include "heatsink/net/address.h"
#include "heatsink/net/fd.h"

namespace heatsink::net {

struct Lookup {
  std::shared_future<Resolution> resolution;
  Fd finished;  // Becomes readable, and stays so, once the resolution is ready.
};

class Resolver {
 public:
  // The process's one resolver. It is never destroyed, because its threads may be running at exit.
  static Resolver& get() {
    static Resolver& the_resolver = *new Resolver;
    return the_resolver;
  }
  // Everyone who asks for a name while it is being looked up gets the same look-up. Nothing is
  // remembered afterwards. Throws std::system_error if it lacks a descriptor, a thread or room.
  std::shared_ptr<const Lookup> start_or_join(const std::string& host);

 private:
  struct Job {
    std::string host;
    std::promise<Resolution> resolution;
  };

  void run_jobs();

  std::mutex mutex_;  // Never held during a look-up.
  std::map<std::string, std::shared_ptr<const Lookup>> outstanding_;
  std::deque<Job> unstarted_;
  size_t threads_ = 0;
};

}  // namespace heatsink::net
