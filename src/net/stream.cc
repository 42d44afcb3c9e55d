#include "heatsink/net/stream.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <cerrno>

namespace heatsink::net {
namespace {

// A remainder up to this size moves to the loop's buffer to be completed there.
constexpr size_t kLargestCarriedOver = size_t{32} << 10;
constexpr size_t kSmallestRead = size_t{64} << 10;

size_t queued_bytes(int fd, unsigned long queue) {
  int bytes = 0;
  ioctl(fd, queue, &bytes);
  return bytes;
}

}  // namespace

Stream::Stream(Loop& loop, Owner& owner)
    : Flushable(loop),
      owner_(owner),
      readable_(loop, [this] { read_now(); }),
      writable_(loop, [this] { on_writable(); }),
      replay_(loop, [this] { offer_buffered_input(); }) {}

void Stream::open(Fd fd) {
  fd_ = std::move(fd);
  readable_.assign(fd_.get(), EV_READ | EV_PERSIST);
  writable_.assign(fd_.get(), EV_WRITE);
  input_ended_ = false;
  set_reading(true);
}

void Stream::close() {
  set_reading(false);
  writable_.cancel();
  replay_.cancel();
  blocked_ = false;
  input_.clear();
  output_.clear();
  fd_ = Fd();
}

void Stream::set_reading(bool wanted) {
  wanted = wanted && !input_ended_;
  if (wanted == reading_) return;
  reading_ = wanted;
  if (wanted) {
    readable_.start();
  } else {
    readable_.cancel();
  }
}

size_t Stream::input_waiting_in_kernel() const { return queued_bytes(fd(), SIOCINQ); }

void Stream::read_now() {
  const size_t held = input_.size();
  const bool in_loop_buffer = held <= kLargestCarriedOver;
  const std::span<char> room =
      in_loop_buffer ? loop().read_buffer().subspan(held) : input_.reserve(kSmallestRead);
  const ssize_t received = recv(fd(), room.data(), room.size(), 0);
  if (received <= 0) {
    const int error = received == 0 ? 0 : errno;
    if (error == EAGAIN || error == EINTR) return;
    set_reading(false);
    input_ended_ = true;
    owner_.on_input_end(error);
    return;
  }
  if (!in_loop_buffer) {
    input_.commit(received);
    offer_buffered_input();
    return;
  }
  char* start = loop().read_buffer().data();
  if (held > 0) {
    input_.view().copy(start, held);
    input_.clear();
  }
  const std::string_view bytes(start, held + received);
  const size_t used = owner_.on_input(bytes);
  if (fd_ && used < bytes.size()) input_.append(bytes.substr(used));
}

void Stream::offer_buffered_input() {
  const size_t used = owner_.on_input(input_.view());
  if (fd_) input_.consume(used);
}

void Stream::flush() {
  if (!fd_) return;
  int error = 0;
  if (!output_.empty() && !blocked_) {
    if (output_.send_to(fd()) < 0 && errno != EAGAIN && errno != EINTR) {
      error = errno;
      output_.clear();
    }
    if (!output_.empty()) wait_until_writable();
  }
  owner_.on_flushed(error);
}

void Stream::wait_until_writable() {
  blocked_ = true;
  writable_.start();
}

void Stream::on_writable() {
  blocked_ = false;
  last_unblocked_ = loop().now();
  schedule_flush();
}

bool Stream::confirm_delivery() {
  if (blocked_ || !output_.empty()) return false;
  // With no more input to come, the kernel finishes sending by itself.
  if (input_ended_ || queued_bytes(fd(), SIOCOUTQNSD) == 0) return true;
  const int when_all_is_sent = 1;
  setsockopt(fd(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &when_all_is_sent, sizeof when_all_is_sent);
  wait_until_writable();
  return false;
}

}  // namespace heatsink::net
