#pragma once

#include <hiredis/hiredis.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace heatsink::testing {

// A real redis-server on a Unix socket, for as long as this lives.
class RedisServer {
 public:
  using Reply = std::unique_ptr<redisReply, void (*)(void*)>;

  RedisServer() {
    const std::string path = "/tmp/heatsink-test-" + std::to_string(getpid()) + ".sock";
    std::vector<const char*> argv{
        "redis-server", "--port",       "0",          "--save", "", "--logfile",
        "/dev/null",    "--unixsocket", path.c_str(), nullptr};
    if (posix_spawnp(&pid_, argv[0], nullptr, nullptr, const_cast<char**>(argv.data()), environ) !=
        0) {
      throw std::runtime_error("cannot start redis-server");
    }
    for (int attempt = 0; attempt < 3000 && (!context_ || context_->err != 0); ++attempt) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      context_.reset(redisConnectUnix(path.c_str()));
    }
  }
  RedisServer(const RedisServer&) = delete;
  RedisServer& operator=(const RedisServer&) = delete;
  ~RedisServer() {
    kill(pid_, SIGTERM);
    waitpid(pid_, nullptr, 0);
  }

  // The words of `line` are separated by spaces.
  Reply call(const std::string& line) {
    return {static_cast<redisReply*>(redisCommand(context_.get(), line.c_str())), freeReplyObject};
  }

 private:
  pid_t pid_ = 0;
  std::unique_ptr<redisContext, void (*)(redisContext*)> context_{nullptr, redisFree};
};

}  // namespace heatsink::testing
