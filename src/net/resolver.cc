#include "heatsink/net/resolver.h"

#include <sys/eventfd.h>

#include <csignal>
#include <thread>

namespace heatsink::net {
namespace {

// Each name has a thread to itself, so that a slow one delays no other. Any more wait their turn.
constexpr size_t kMostThreads = 64;
constexpr size_t kMostOutstanding = 4096;

}  // namespace

std::shared_ptr<const Lookup> Resolver::start_or_join(const std::string& host) {
  const std::lock_guard lock(mutex_);
  if (const auto found = outstanding_.find(host); found != outstanding_.end()) return found->second;
  if (outstanding_.size() == kMostOutstanding)
    throw std::system_error(EAGAIN, std::generic_category(), "too many names are being looked up");
  Fd finished(eventfd(0, EFD_CLOEXEC));
  if (!finished) throw std::system_error(errno, std::generic_category());
  if (threads_ < kMostThreads) {
    std::thread(&Resolver::run_jobs, this).detach();
    ++threads_;
  }
  Job& job = unstarted_.emplace_back(Job{host});
  return outstanding_[host] =
             std::make_shared<Lookup>(Lookup{job.resolution.get_future(), std::move(finished)});
}

void Resolver::run_jobs() {
  pthread_setname_np(pthread_self(), "heatsink-lookup");
  sigset_t signals;  // They are for the reactor, and would only interrupt a look-up.
  sigfillset(&signals);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  std::unique_lock lock(mutex_);
  while (!unstarted_.empty()) {
    Job job = std::move(unstarted_.front());
    unstarted_.pop_front();
    lock.unlock();
    job.resolution.set_value(look_up(job.host));
    lock.lock();
    eventfd_write(outstanding_.extract(job.host).mapped()->finished.get(), 1);
  }
  --threads_;
}

}  // namespace heatsink::net
