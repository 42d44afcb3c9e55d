// One thread's event loop. A turn handles every ready event and then flushes: whatever was
// written to a socket during the turn leaves in one system call.
#pragma once

#include <event2/event.h>

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "heatsink/base/time.h"

namespace heatsink::net {

class Flushable;

class Loop {
 public:
  Loop();

  void run();
  // With `may_wait`, it first waits for an event to be ready.
  void turn(bool may_wait);
  // Ends run() once this turn is over.
  void stop() { running_ = false; }

  Time now() { return clock_.now(); }
  TurnClock& clock() { return clock_; }

  // Where sockets are read into. Its contents last until the next socket is read.
  std::span<char> read_buffer() { return read_buffer_; }
  event_base* base() const { return base_.get(); }

 private:
  friend class Flushable;

  void flush();

  std::unique_ptr<event_base, void (*)(event_base*)> base_;
  std::vector<Flushable*> flush_list_;
  std::vector<char> read_buffer_;
  TurnClock clock_;
  bool running_ = true;
};

// Something with work to do at the end of a turn. It may destroy itself in flush().
class Flushable {
 public:
  explicit Flushable(Loop& loop) : loop_(loop) {}
  Flushable(const Flushable&) = delete;
  Flushable& operator=(const Flushable&) = delete;
  virtual ~Flushable() {
    if (position_ != kNotListed) loop_.flush_list_[position_] = nullptr;
  }

  void schedule_flush() {
    if (position_ != kNotListed) return;
    position_ = loop_.flush_list_.size();
    loop_.flush_list_.push_back(this);
  }
  Loop& loop() const { return loop_; }

 private:
  friend class Loop;
  static constexpr size_t kNotListed = SIZE_MAX;

  virtual void flush() = 0;

  Loop& loop_;
  size_t position_ = kNotListed;
};

// A libevent event: a timer as constructed, or a watch on a socket or signal after assign().
// It must not be destroyed by its own callback.
class Event {
 public:
  Event(Loop& loop, std::function<void()> callback);
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() = default;

  void assign(int fd_or_signal, short what);
  void start() { event_add(event_.get(), nullptr); }
  void start_after(Duration delay);
  void start_every(Duration period);
  void cancel() { event_del(event_.get()); }
  // Runs the callback later in this turn or, from a flush, in the next.
  void trigger() { event_active(event_.get(), EV_TIMEOUT, 0); }

 private:
  static void dispatch(int fd, short what, void* self);

  std::function<void()> callback_;
  std::unique_ptr<event, void (*)(event*)> event_;
};

}  // namespace heatsink::net
