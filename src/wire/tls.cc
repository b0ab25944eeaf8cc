#include "wire/tls.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <system_error>
#include <utility>

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/status.h"
#include "base/text.h"
#include "wire/frame.h"

namespace headrace::wire {
namespace {

constexpr size_t kRecordBytes = size_t{16} << 10;
// How much is read from the socket, or encrypted, for one system call.
constexpr size_t kBurstBytes = size_t{64} << 10;

// Empties the thread's queue of errors.
std::string TakeTlsError() {
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return std::generic_category().message(ERR_GET_REASON(code));
  const char* const reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "OpenSSL gave no reason";
}

absl::Status BadTlsFile(const char* what, const std::string& path) {
  return absl::InvalidArgumentError(std::string("cannot use ") + Quoted(path, 4096) + " as " + what + ": " +
                                    TakeTlsError());
}

absl::StatusOr<std::shared_ptr<SSL_CTX>> NewContext(const SSL_METHOD* method,
                                                    const TlsContext::Files& files) {
  if (files.certificate.empty() != files.key.empty()) {
    return absl::InvalidArgumentError("TLS needs a certificate and its key together");
  }
  ERR_clear_error();
  std::shared_ptr<SSL_CTX> owner(SSL_CTX_new(method), SSL_CTX_free);
  SSL_CTX* const context = owner.get();
  if (context == nullptr) return absl::InternalError("cannot set up TLS: " + TakeTlsError());
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  // Refuse encrypted keys. By default OpenSSL would ask for the passphrase on the host's terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });
  if (!files.certificate.empty()) {
    if (SSL_CTX_use_certificate_chain_file(context, files.certificate.c_str()) != 1) {
      return BadTlsFile("a PEM certificate", files.certificate);
    }
    if (SSL_CTX_use_PrivateKey_file(context, files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1) {
      return BadTlsFile("the certificate's unencrypted PEM key", files.key);
    }
  }
  if (!files.authorities.empty() &&
      SSL_CTX_load_verify_locations(context, files.authorities.c_str(), nullptr) != 1) {
    return BadTlsFile("PEM certificates of authorities", files.authorities);
  }
  return owner;
}

bool IsIpAddress(const std::string& name) {
  in6_addr parsed{};
  return inet_pton(AF_INET, name.c_str(), &parsed) == 1 || inet_pton(AF_INET6, name.c_str(), &parsed) == 1;
}

std::string CommonNameOf(const X509& certificate) {
  auto* const subject = X509_get_subject_name(&certificate);
  const int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
  if (index < 0) return {};
  unsigned char* text = nullptr;
  const int size = ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
  std::string name(text, text + std::max(size, 0));
  OPENSSL_free(text);
  return name;
}

// TLS over another transport. OpenSSL reads and writes memory buffers, so that it never touches the socket or
// raises SIGPIPE: Fill moves bytes from the socket to OpenSSL, and Flush from OpenSSL to the socket. Read
// drives the handshake, and Write takes nothing until that is done. Only the loop's thread may use this
// class.
class TlsTransport final : public Transport {
 public:
  TlsTransport(EventLoop& loop, std::unique_ptr<Transport> socket, SSL* ssl)
      : loop_(loop), socket_(std::move(socket)), ssl_(ssl, SSL_free) {}

  absl::StatusOr<size_t> Read(std::span<const iovec> buffers) override {
    size_t total = 0;
    drained_ = false;
    for (const iovec& buffer : buffers) {
      for (size_t filled = 0; filled < buffer.iov_len && !drained_ && read_error_.ok();) {
        const size_t bytes = Decrypt(static_cast<char*>(buffer.iov_base) + filled, buffer.iov_len - filled);
        filled += bytes;
        total += bytes;
      }
    }
    Flush();  // The handshake's messages, or an alert.
    if (total == 0 && !read_error_.ok()) return read_error_;
    return total;
  }

  absl::StatusOr<size_t> Write(std::span<const iovec> buffers) override {
    // Answer a client that does not use TLS in plain text, so that it can read why it is refused.
    if (peer_is_plain_ && SSL_is_server(ssl_.get()) == 1) return socket_->Write(buffers);
    HEADRACE_RETURN_IF_ERROR(write_error_);
    if (!CanWrite()) return size_t{0};
    std::array<char, kRecordBytes> record;
    size_t gathered = 0;
    size_t total = 0;
    for (const iovec& buffer : buffers) {
      for (std::string_view rest(static_cast<const char*>(buffer.iov_base), buffer.iov_len); !rest.empty();) {
        const std::string_view piece = rest.substr(0, kRecordBytes - gathered);
        rest.remove_prefix(piece.size());
        total += piece.size();
        if (piece.size() < kRecordBytes) std::memcpy(record.data() + gathered, piece.data(), piece.size());
        gathered += piece.size();
        if (gathered < kRecordBytes) continue;
        const char* const full_record = piece.size() == kRecordBytes ? piece.data() : record.data();
        HEADRACE_RETURN_IF_ERROR(Encrypt(full_record, gathered));
        gathered = 0;
        if (BIO_ctrl_pending(SSL_get_wbio(ssl_.get())) < kBurstBytes) continue;
        Flush();
        if (!CanWrite()) return total;
      }
    }
    if (gathered > 0) HEADRACE_RETURN_IF_ERROR(Encrypt(record.data(), gathered));
    Flush();
    return total;
  }

  void WhenReadable(EventLoop::Task task) override {
    drained_ ? socket_->WhenReadable(std::move(task)) : loop_.Post(std::move(task));
  }

  void WhenWritable(EventLoop::Task task) override {
    on_writable_ = std::move(task);
    Flush();
  }

  Peer peer() const override {
    Peer other = socket_->peer();
    const X509* const certificate = SSL_get0_peer_certificate(ssl_.get());
    if (certificate == nullptr) return other;
    other.certificate_name = CommonNameOf(*certificate);
    other.chain.reset(X509_chain_up_ref(SSL_get0_verified_chain(ssl_.get())),
                      [](stack_st_X509* chain) { sk_X509_pop_free(chain, X509_free); });
    return other;
  }

 private:
  bool CanWrite() const {
    return SSL_is_init_finished(ssl_.get()) == 1 && !socket_full_ && write_error_.ok();
  }

  size_t Decrypt(char* out, size_t room) {
    size_t bytes = 0;
    ERR_clear_error();
    if (SSL_read_ex(ssl_.get(), out, room, &bytes) == 1) {
      established_ = true;
      return bytes;
    }
    const int error = SSL_get_error(ssl_.get(), 0);
    if (error == SSL_ERROR_WANT_READ) {
      read_error_ = Fill();
    } else if (error == SSL_ERROR_ZERO_RETURN) {
      read_error_ = absl::UnavailableError("the peer closed the connection");
    } else {
      read_error_ = Failure();
    }
    return 0;
  }

  absl::Status Fill() {
    std::array<char, kBurstBytes> burst;
    const iovec buffer{burst.data(), burst.size()};
    HEADRACE_ASSIGN_OR_RETURN(const size_t bytes, socket_->Read({&buffer, 1}));
    drained_ = bytes == 0;
    if (drained_) return absl::OkStatus();
    if (!std::exchange(heard_, true) && burst[0] == static_cast<char>(kMagic & 0xff)) {
      peer_is_plain_ = true;
      return absl::FailedPreconditionError(SSL_is_server(ssl_.get()) == 1
                                               ? "this server takes only TLS connections"
                                               : "the server does not use TLS");
    }
    return BIO_write(SSL_get_rbio(ssl_.get()), burst.data(), static_cast<int>(bytes)) > 0 ? absl::OkStatus()
                                                                                          : Failure();
  }

  absl::Status Failure() {
    std::string reason = TakeTlsError();
    if (const long check = SSL_get_verify_result(ssl_.get()); check != X509_V_OK) {
      reason = std::string("the certificate is not accepted: ") + X509_verify_cert_error_string(check);
    }
    // DataLoss makes a client reconnect, which helps after damage in transit. A failed handshake would only
    // fail again.
    return established_ ? absl::DataLossError("TLS: " + reason)
                        : absl::FailedPreconditionError("the TLS handshake failed: " + reason);
  }

  absl::Status Encrypt(const char* data, size_t size) {
    size_t written = 0;
    ERR_clear_error();
    return SSL_write_ex(ssl_.get(), data, size, &written) == 1 ? absl::OkStatus() : Failure();
  }

  // Gives the socket what has been encrypted, now or when it has room.
  void Flush() {
    if (socket_full_) return;
    BIO* const encrypted = SSL_get_wbio(ssl_.get());
    char* data = nullptr;
    const auto size = static_cast<size_t>(BIO_get_mem_data(encrypted, &data));
    if (flushed_ < size && write_error_.ok()) {
      const iovec buffer{data + flushed_, size - flushed_};
      const absl::StatusOr<size_t> bytes = socket_->Write({&buffer, 1});
      write_error_ = bytes.status();
      flushed_ += bytes.value_or(0);
    }
    if (flushed_ < size && write_error_.ok()) {
      socket_full_ = true;
      return socket_->WhenWritable([this, alive = std::weak_ptr(ssl_)] {
        if (alive.expired()) return;
        socket_full_ = false;
        Flush();
      });
    }
    if (size > 0) BIO_ctrl(encrypted, BIO_CTRL_RESET, 0, nullptr);
    flushed_ = 0;
    if (on_writable_ && (CanWrite() || !write_error_.ok())) loop_.Post(std::exchange(on_writable_, nullptr));
  }

  EventLoop& loop_;
  const std::unique_ptr<Transport> socket_;
  const std::shared_ptr<SSL> ssl_;
  bool heard_ = false;          // The peer has sent its first byte.
  bool peer_is_plain_ = false;  // That byte began a Headrace frame, and not a TLS record.
  bool established_ = false;
  bool drained_ = false;  // The last Read left nothing in OpenSSL or the socket.
  absl::Status read_error_;
  size_t flushed_ = 0;
  bool socket_full_ = false;
  absl::Status write_error_;
  EventLoop::Task on_writable_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const TlsContext>> TlsContext::ForServer(const Files& files) {
  if (files.certificate.empty()) return absl::InvalidArgumentError("a TLS server needs a certificate");
  auto tls = std::make_shared<TlsContext>();
  HEADRACE_ASSIGN_OR_RETURN(tls->context_, NewContext(TLS_server_method(), files));
  if (!files.authorities.empty()) {
    SSL_CTX_set_verify(tls->context_.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  }
  return tls;
}

absl::StatusOr<std::shared_ptr<const TlsContext>> TlsContext::ForClient(const Files& files,
                                                                        const std::string& server_name) {
  if (server_name.empty()) return absl::InvalidArgumentError("a TLS client needs the server's name");
  auto tls = std::make_shared<TlsContext>();
  tls->server_name_ = server_name;
  HEADRACE_ASSIGN_OR_RETURN(tls->context_, NewContext(TLS_client_method(), files));
  if (files.authorities.empty()) SSL_CTX_set_default_verify_paths(tls->context_.get());
  SSL_CTX_set_verify(tls->context_.get(), SSL_VERIFY_PEER, nullptr);
  X509_VERIFY_PARAM* const check = SSL_CTX_get0_param(tls->context_.get());
  X509_VERIFY_PARAM_set_hostflags(check, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  const int name_set = IsIpAddress(server_name)
                           ? X509_VERIFY_PARAM_set1_ip_asc(check, server_name.c_str())
                           : X509_VERIFY_PARAM_set1_host(check, server_name.data(), server_name.size());
  if (name_set != 1) {
    return absl::InvalidArgumentError(Quoted(server_name) + " is not a name that a certificate can have");
  }
  return tls;
}

absl::Status TlsContext::Verify(const Peer& client) const {
  if (SSL_CTX_get_verify_mode(context_.get()) == SSL_VERIFY_NONE) return absl::OkStatus();
  stack_st_X509* const chain = client.chain.get();
  const std::unique_ptr<X509_STORE_CTX, void (*)(X509_STORE_CTX*)> check(X509_STORE_CTX_new(),
                                                                         X509_STORE_CTX_free);
  const bool is_trusted = chain != nullptr && check != nullptr &&
                          X509_STORE_CTX_init(check.get(), SSL_CTX_get_cert_store(context_.get()),
                                              sk_X509_value(chain, 0), chain) == 1 &&
                          X509_verify_cert(check.get()) == 1;
  ERR_clear_error();
  return is_trusted ? absl::OkStatus()
                    : absl::UnauthenticatedError("the server no longer accepts this client's certificate");
}

absl::StatusOr<std::unique_ptr<Transport>> TlsContext::Wrap(EventLoop& loop,
                                                            std::unique_ptr<Transport> socket) const {
  SSL* const ssl = SSL_new(context_.get());
  auto transport = std::make_unique<TlsTransport>(loop, std::move(socket), ssl);
  if (ssl != nullptr) SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  if (ssl == nullptr || SSL_get_rbio(ssl) == nullptr || SSL_get_wbio(ssl) == nullptr) {
    return absl::UnavailableError("cannot set up TLS: " + TakeTlsError());
  }
  server_name_.empty() ? SSL_set_accept_state(ssl) : SSL_set_connect_state(ssl);
  if (!server_name_.empty() && !IsIpAddress(server_name_))
    SSL_set_tlsext_host_name(ssl, server_name_.c_str());
  return transport;
}

}  // namespace headrace::wire
