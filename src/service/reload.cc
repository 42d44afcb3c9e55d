#include "heatsink/service/reload.h"

#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <csignal>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <string>

#include "heatsink/base/error.h"

namespace heatsink::service {
namespace {

constexpr char kAccepted = '+';
constexpr char kRefused = '-';
constexpr int kPatienceSeconds = 30;
// The kernel's own choice of name is a NUL and then this many hexadecimal digits: see unix(7).
constexpr int kNameDigits = 5;

net::Fd datagram_socket() {
  net::Fd fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!fd) throw Error("cannot open a socket: " + errno_text(errno));
  return fd;
}

// Returns the number in the name that the kernel gives it.
int bind_to_any_name(const net::Fd& fd) {
  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t length = sizeof address;
  if (bind(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address.sun_family) != 0 ||
      getsockname(fd.get(), reinterpret_cast<sockaddr*>(&address), &length) != 0)
    throw Error("cannot bind a socket: " + errno_text(errno));
  return std::stoi(std::string(address.sun_path + 1, kNameDigits), nullptr, 16);
}

void send_verdict(const net::Fd& fd, unsigned name, const std::string& verdict) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%0*x", kNameDigits, name);
  sendto(fd.get(), verdict.data(), verdict.size(), MSG_DONTWAIT,
         reinterpret_cast<sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + 1 + kNameDigits);
}

// Anyone may write to an abstract name, so only what the kernel says is from `process` counts.
std::string receive_verdict(const net::Fd& fd, pid_t process) {
  std::array<char, 8192> verdict{};
  ssize_t size = 0;
  for (ucred sender{}; sender.pid != process;) {
    iovec part{verdict.data(), verdict.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof sender)> control{};
    msghdr message{.msg_iov = &part,
                   .msg_iovlen = 1,
                   .msg_control = control.data(),
                   .msg_controllen = control.size()};
    size = recvmsg(fd.get(), &message, 0);
    if (size >= 0) {
      std::memcpy(&sender, CMSG_DATA(reinterpret_cast<cmsghdr*>(control.data())), sizeof sender);
    } else if (errno != EINTR) {
      throw Error("process " + std::to_string(process) + " has not answered in " +
                  std::to_string(kPatienceSeconds) + " s; its log says whether it reloaded");
    }
  }
  return {verdict.data(), static_cast<size_t>(size)};
}

}  // namespace

// libevent's own signal events don't pass on a signal's value.
ReloadWatch::ReloadWatch(net::Loop& loop, Reload reload)
    : reload_(std::move(reload)),
      verdicts_(datagram_socket()),
      ready_(loop, [this] { on_signal(); }) {
  sigset_t hang_up;
  sigemptyset(&hang_up);
  sigaddset(&hang_up, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &hang_up, nullptr);
  signals_ = net::Fd(signalfd(-1, &hang_up, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!signals_) throw Error("cannot watch for SIGHUP: " + errno_text(errno));
  ready_.assign(signals_.get(), EV_READ | EV_PERSIST);
  ready_.start();
}

void ReloadWatch::on_signal() {
  signalfd_siginfo signal{};
  if (read(signals_.get(), &signal, sizeof signal) != sizeof signal) return;
  ready_.cancel();  // A signal that comes meanwhile stays pending.
  reload_([this, signal](const std::string& refusal) {
    if (signal.ssi_code == SI_QUEUE)
      send_verdict(verdicts_, signal.ssi_int, (refusal.empty() ? kAccepted : kRefused) + refusal);
    ready_.start();
  });
}

void ask_to_reload(pid_t process) {
  const net::Fd fd = datagram_socket();
  const int on = 1;
  const timeval patience{kPatienceSeconds, 0};
  setsockopt(fd.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on);
  setsockopt(fd.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  const std::string called = "process " + std::to_string(process);
  if (sigqueue(process, SIGHUP, {.sival_int = bind_to_any_name(fd)}) != 0)
    throw Error("cannot signal " + called + ": " + errno_text(errno));
  const std::string verdict = receive_verdict(fd, process);
  if (verdict.starts_with(kAccepted)) return;
  throw Error(called + " refused its conf file, and nothing changed: " +
              (verdict.size() > 1 ? verdict.substr(1) : "its log says why"));
}

}  // namespace heatsink::service
