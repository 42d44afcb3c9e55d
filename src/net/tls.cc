#include "heatsink/net/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "heatsink/base/error.h"
#include "heatsink/base/text.h"

namespace heatsink::net {
namespace {

// The first in OpenSSL's queue is the cause. The queue must be left empty for the next call.
std::string take_tls_error() {
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return errno_text(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "unknown error";
}

TlsContext load_tls(const SSL_METHOD* method, const TlsFiles& files) {
  TlsContext context(SSL_CTX_new(method), SSL_CTX_free);
  if (!context) throw Error("cannot set TLS up: " + take_tls_error());
  SSL_CTX* raw = context.get();
  SSL_CTX_set_min_proto_version(raw, TLS1_2_VERSION);
  // RESP shows for itself whether a message was cut short.
  SSL_CTX_set_options(raw, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(raw, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_read_ahead(raw, 1);
  // Without this, OpenSSL would ask on the terminal for an encrypted key's passphrase.
  SSL_CTX_set_default_passwd_cb(raw, [](char*, int, int, void*) { return -1; });

  const auto use = [](std::string_view what, const std::string& path, auto load) {
    if (path.empty() || load(path.c_str()) == 1) return;
    throw Error(
        concat({"cannot use ", printable(path, 1024), " as ", what, ": ", take_tls_error()}));
  };
  use("a PEM certificate", files.certificate,
      [raw](const char* path) { return SSL_CTX_use_certificate_chain_file(raw, path); });
  use("that certificate's unencrypted PEM key", files.key, [raw](const char* path) {
    return SSL_CTX_use_PrivateKey_file(raw, path, SSL_FILETYPE_PEM) == 1
               ? SSL_CTX_check_private_key(raw)
               : 0;
  });
  use("PEM certificates to trust", files.authorities,
      [raw](const char* path) { return SSL_CTX_load_verify_file(raw, path); });
  return context;
}

}  // namespace

TlsContext server_tls(const TlsFiles& files, ClientCertificates wanted) {
  TlsContext context = load_tls(TLS_server_method(), files);
  const int if_missing = wanted == ClientCertificates::kYes ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0;
  if (wanted != ClientCertificates::kNo) {
    SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER | if_missing, nullptr);
  }
  // Without it, a client with a certificate that resumes a session is refused.
  SSL_CTX_set_session_id_context(context.get(), reinterpret_cast<const uint8_t*>("heatsink"), 8);
  return context;
}

TlsContext client_tls(const TlsFiles& files) {
  TlsContext context = load_tls(TLS_client_method(), files);
  if (files.authorities.empty()) SSL_CTX_set_default_verify_paths(context.get());
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  return context;
}

TlsSession::TlsSession(const TlsContext& context, int fd) : ssl_(SSL_new(context.get()), SSL_free) {
  SSL_set_fd(ssl_.get(), fd);
  SSL_set_accept_state(ssl_.get());
}

TlsSession::TlsSession(const TlsContext& context, int fd, const std::string& peer)
    : TlsSession(context, fd) {
  SSL_set_connect_state(ssl_.get());
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl_.get()), peer.c_str()) == 1) return;
  SSL_set_hostflags(ssl_.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  SSL_set_tlsext_host_name(ssl_.get(), peer.c_str());
  if (peer.empty() || SSL_set1_host(ssl_.get(), peer.c_str()) != 1) {
    failure_ = "TLS failed: there is no name to check its certificate against";
    error_ = EPROTO;
  }
  ERR_clear_error();
}

ssize_t TlsSession::read(std::span<char> room) {
  size_t total = 0;
  while (total < room.size() && error_ == 0 && !input_ended_) {
    size_t more = 0;
    if (SSL_read_ex(ssl_.get(), room.data() + total, room.size() - total, &more) != 1) {
      note_stop();
      break;
    }
    total += more;
  }
  has_more_ = total == room.size() || (total > 0 && (error_ != 0 || input_ended_));
  if (total > 0 || (input_ended_ && error_ == 0)) return static_cast<ssize_t>(total);
  errno = error_ != 0 ? error_ : EAGAIN;
  return -1;
}

ssize_t TlsSession::write(OutputQueue& output) {
  while (!output.empty() && error_ == 0) {
    size_t sent = 0;
    if (SSL_write_ex(ssl_.get(), output.front().data(), output.front().size(), &sent) != 1) {
      note_stop();
      // With the peer's side closed, a write that waits for it would wait for ever.
      if (error_ == 0 && input_ended_ && !awaits_room()) error_ = EPIPE;
      break;
    }
    established_ = true;
    output.drop(sent);
  }
  errno = error_ != 0 ? error_ : EAGAIN;
  return output.empty() ? 0 : -1;
}

void TlsSession::note_stop() {
  const int system_error = errno;
  established_ = established_ || SSL_is_init_finished(ssl_.get()) == 1;
  const int kind = SSL_get_error(ssl_.get(), 0);
  if (kind == SSL_ERROR_ZERO_RETURN) input_ended_ = true;
  if (kind == SSL_ERROR_SYSCALL)
    error_ = system_error != 0 && system_error != EAGAIN ? system_error : EPIPE;
  if (kind == SSL_ERROR_SSL) {
    const long verdict = SSL_get_verify_result(ssl_.get());
    failure_ =
        "TLS failed: " + (verdict == X509_V_OK ? take_tls_error()
                                               : std::string("its certificate is refused: ") +
                                                     X509_verify_cert_error_string(verdict));
    error_ = EPROTO;
  }
  ERR_clear_error();
}

bool TlsSession::awaits_room() const { return error_ == 0 && SSL_want_write(ssl_.get()); }

void TlsSession::end_output() {
  if (error_ != 0 || !established_ || (SSL_get_shutdown(ssl_.get()) & SSL_SENT_SHUTDOWN) != 0)
    return;
  SSL_shutdown(ssl_.get());
  ERR_clear_error();
}

}  // namespace heatsink::net
