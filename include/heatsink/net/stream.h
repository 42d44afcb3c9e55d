#pragma once

#include <string_view>

#include "heatsink/net/fd.h"
#include "heatsink/net/input_buffer.h"
#include "heatsink/net/loop.h"
#include "heatsink/net/output_queue.h"
#include "heatsink/net/tls.h"

namespace heatsink::net {

// A connected socket and its buffers. It reads once and writes once a turn, and touches epoll only
// when a write blocks or reading is paused.
class Stream final : public Flushable {
 public:
  class Owner {
   public:
    // Returns how many bytes it used; the rest come again, with whatever follows them.
    // The view lasts until it returns or closes the stream.
    virtual size_t on_input(std::string_view bytes) = 0;
    // Nothing more will arrive. `error` is 0 if the peer closed in good order.
    virtual void on_input_end(int error) = 0;
    // The turn's output has gone, as far as the socket took it. If `error` isn't 0 it is lost.
    // Only here may the owner destroy the stream.
    virtual void on_flushed(int error) = 0;

   protected:
    ~Owner() = default;
  };

  Stream(Loop& loop, Owner& owner);

  ~Stream() override { close(); }

  void open(Fd fd, std::unique_ptr<TlsSession> tls = nullptr);
  // Drops both buffers. The stream can be opened again.
  void close();
  // Tells the peer that nothing more will be written. The output must have gone.
  void end_output();
  int fd() const { return fd_.get(); }
  bool has_tls() const { return tls_ != nullptr; }
  // Whether any output can have reached the peer.
  bool was_established() const { return !tls_ || tls_->was_established(); }
  // Describes an error that the owner was given.
  std::string describe(int error) const;

  OutputQueue& output() {
    schedule_flush();
    return output_;
  }
  size_t output_size() const { return output_.size(); }
  // Whether the peer has yet to make room for our output.
  bool blocked() const { return blocked_; }
  // When the peer last made room for our output.
  Time last_unblocked() const { return last_unblocked_; }
  // Whether closing now would lose no output. Closing with input unread resets the connection, and
  // with it what the kernel has yet to send. If not, on_flushed() is called when that changes.
  bool confirm_delivery();

  std::string_view input() const { return input_.view(); }
  size_t input_size() const { return input_.size(); }
  // How many bytes have reached this host and are unused. Under TLS this has to read them, to know.
  size_t count_arrived_input();
  void read_now();
  void set_reading(bool wanted);
  // These two offer the unused input to the owner again. The first does so at once, and the second
  // soon.
  void offer_buffered_input();
  void replay_input();
  // Makes these bytes the start of the unused input. Not to be called from on_input().
  void put_back(std::string_view bytes);

 private:
  void flush() override;
  ssize_t receive(std::span<char> room);
  ssize_t decrypt(std::span<char> room);
  void on_writable();
  void wait_until_writable();

  Owner& owner_;
  Fd fd_;
  std::unique_ptr<TlsSession> tls_;
  InputBuffer input_;
  OutputQueue output_;
  Event readable_;
  // The next two are made on demand: most clients never need them, and an idle client should be
  // small.
  std::unique_ptr<Event> writable_;
  std::unique_ptr<Event> replay_;
  Time last_unblocked_;
  bool reading_ = false;
  bool input_ended_ = false;
  bool blocked_ = false;
};

}  // namespace heatsink::net
