#pragma once

#include <sys/types.h>

#include <memory>
#include <span>
#include <string>

#include "heatsink/net/output_queue.h"

struct ssl_ctx_st;
struct ssl_st;

namespace heatsink::net {

// Paths of PEM files. Any may be empty.
struct TlsFiles {
  std::string certificate;
  std::string key;
  std::string authorities;
};

enum class ClientCertificates : uint8_t { kNo, kOptional, kYes };

// Certificates, as they were when they were read. A session keeps those that it began with.
using TlsContext = std::shared_ptr<ssl_ctx_st>;
// Both throw Error. With no authorities, a client trusts the system's.
TlsContext server_tls(const TlsFiles& files, ClientCertificates wanted);
TlsContext client_tls(const TlsFiles& files);

// TLS on one non-blocking socket. Reading and writing carry the handshake along, and report as
// recv() and send() do; EPROTO stands for failure().
class TlsSession {
 public:
  // As the server.
  TlsSession(const TlsContext& context, int fd);
  // As the client. The peer's certificate must have this name or IP address.
  TlsSession(const TlsContext& context, int fd, const std::string& peer);

  ssize_t read(std::span<char> room);
  ssize_t write(OutputQueue& output);
  void end_output();

  // Whether read() has bytes or an error to return that the socket won't signal.
  bool has_more() const { return has_more_; }
  // After EAGAIN: whether TLS waits for room to write, rather than for the peer's bytes.
  bool awaits_room() const;
  bool was_established() const { return established_; }
  const std::string& failure() const { return failure_; }

 private:
  void note_stop();

  std::unique_ptr<ssl_st, void (*)(ssl_st*)> ssl_;
  std::string failure_;
  int error_ = 0;  // Once it is set, the session is over.
  bool input_ended_ = false;
  bool has_more_ = false;
  bool established_ = false;
};

}  // namespace heatsink::net
