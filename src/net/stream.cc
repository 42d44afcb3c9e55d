#include "heatsink/net/stream.h"

#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <cerrno>

#include "heatsink/base/error.h"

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
    : Flushable(loop), owner_(owner), readable_(loop, [this] { read_now(); }) {}

void Stream::open(Fd fd, std::unique_ptr<TlsSession> tls) {
  fd_ = std::move(fd);
  tls_ = std::move(tls);
  readable_.assign(fd_.get(), EV_READ | EV_PERSIST);
  input_ended_ = false;
  set_reading(true);
}

void Stream::close() {
  set_reading(false);
  if (writable_) writable_->cancel();
  if (replay_) replay_->cancel();
  blocked_ = false;
  input_.clear();
  if (tls_ && output_.empty()) tls_->end_output();
  tls_.reset();
  output_.clear();
  fd_ = Fd();
}

void Stream::end_output() {
  if (tls_) tls_->end_output();
  shutdown(fd(), SHUT_WR);
}

std::string Stream::describe(int error) const {
  return tls_ && error == EPROTO ? tls_->failure() : errno_text(error);
}

void Stream::set_reading(bool wanted) {
  wanted = wanted && !input_ended_;
  if (wanted == reading_) return;
  reading_ = wanted;
  if (wanted) {
    readable_.start();
    if (tls_ && tls_->has_more()) readable_.trigger();
  } else {
    readable_.cancel();
  }
}

size_t Stream::count_arrived_input() {
  const size_t in_kernel = queued_bytes(fd(), SIOCINQ);
  if (!tls_) return input_.size() + in_kernel;
  const ssize_t received = decrypt(input_.reserve(in_kernel + kSmallestRead));
  input_.commit(std::max<ssize_t>(received, 0));
  loop().clock().catch_up();
  replay_input();
  return input_.size();
}

inline ssize_t Stream::receive(std::span<char> room) {
  return tls_ ? decrypt(room) : recv(fd(), room.data(), room.size(), 0);
}

ssize_t Stream::decrypt(std::span<char> room) {
  const ssize_t received = tls_->read(room);
  const int error = errno;
  if (tls_->has_more() && reading_) readable_.trigger();
  if (tls_->awaits_room()) wait_until_writable();
  if (!output_.empty()) schedule_flush();  // It may have been waiting for the handshake.
  errno = error;
  return received;
}

void Stream::read_now() {
  const size_t held = input_.size();
  const bool in_loop_buffer = held <= kLargestCarriedOver;
  const std::span<char> room =
      in_loop_buffer ? loop().read_buffer().subspan(held) : input_.reserve(kSmallestRead);
  const ssize_t received = receive(room);
  if (received <= 0) {
    const int error = received == 0 ? 0 : errno;
    if (error == EAGAIN || error == EINTR) return;
    set_reading(false);
    input_ended_ = true;
    owner_.on_input_end(error);
    return;
  }
  loop().clock().catch_up();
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

void Stream::replay_input() {
  if (!replay_) replay_ = std::make_unique<Event>(loop(), [this] { offer_buffered_input(); });
  replay_->trigger();
}

void Stream::put_back(std::string_view bytes) {
  InputBuffer joined;
  joined.append(bytes);
  joined.append(input_.view());
  input_ = std::move(joined);
}

void Stream::offer_buffered_input() {
  const size_t used = owner_.on_input(input_.view());
  if (fd_) input_.consume(used);
}

void Stream::flush() {
  if (!fd_) return;
  int error = 0;
  if (!output_.empty() && !blocked_) {
    if ((tls_ ? tls_->write(output_) : output_.send_to(fd())) < 0 && errno != EAGAIN &&
        errno != EINTR) {
      error = errno;
      output_.clear();
    }
    if (!output_.empty() && (!tls_ || tls_->awaits_room())) wait_until_writable();
  }
  owner_.on_flushed(error);
}

void Stream::wait_until_writable() {
  blocked_ = true;
  if (!writable_) writable_ = std::make_unique<Event>(loop(), [this] { on_writable(); });
  writable_->assign(fd(), EV_WRITE);
  writable_->start();
}

void Stream::on_writable() {
  blocked_ = false;
  last_unblocked_ = loop().now();
  if (tls_ && reading_) readable_.trigger();  // The handshake may have been waiting.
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
