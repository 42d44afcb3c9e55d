#include "heatsink/net/loop.h"

#include "heatsink/base/error.h"

namespace heatsink::net {
namespace {

constexpr size_t kReadBufferBytes = size_t{256} << 10;

}  // namespace

Loop::Loop() : base_(event_base_new(), event_base_free), read_buffer_(kReadBufferBytes) {
  if (!base_) throw Error("cannot create an event loop: " + errno_text(errno));
}

void Loop::run() {
  while (running_) turn(true);
}

void Loop::turn(bool may_wait) {
  clock_.start_turn();
  event_base_loop(base(), EVLOOP_ONCE | (may_wait ? 0 : EVLOOP_NONBLOCK));
  flush();
}

void Loop::flush() {
  // NOLINTNEXTLINE(modernize-loop-convert): one flush may schedule another.
  for (size_t i = 0; i < flush_list_.size(); ++i) {
    if (Flushable* item = flush_list_[i]) {
      item->position_ = Flushable::kNotListed;
      item->flush();
    }
  }
  flush_list_.clear();
}

Event::Event(Loop& loop, std::function<void()> callback)
    : callback_(std::move(callback)),
      event_(event_new(loop.base(), -1, 0, dispatch, this), event_free) {}

void Event::assign(int fd_or_signal, short what) {
  cancel();
  event_assign(event_.get(), event_get_base(event_.get()), fd_or_signal, what, dispatch, this);
}

void Event::start_after(Duration delay) {
  const int64_t micros = std::chrono::ceil<Micros>(delay).count();
  const timeval time{micros / 1'000'000, micros % 1'000'000};
  event_add(event_.get(), &time);
}

void Event::start_every(Duration period) {
  assign(-1, EV_PERSIST);
  start_after(period);
}

void Event::dispatch(int /*fd*/, short /*what*/, void* self) {
  static_cast<Event*>(self)->callback_();
}

}  // namespace heatsink::net
