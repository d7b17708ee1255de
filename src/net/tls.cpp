#include "net/tls.hpp"

#include <fmt/format.h>
#include <openssl/err.h>

#include <boost/asio/ip/address.hpp>
#include <map>
#include <mutex>

namespace backstop::net {
namespace {

std::string_view last_openssl_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "no reason was given";
}

// OpenSSL retires the session of a connection that ends abruptly, so each has its own.
Tls::Session copy_of(const SSL_SESSION& session) { return {SSL_SESSION_dup(&session), SSL_SESSION_free}; }

bool is_address(const std::string& host) {
  boost::system::error_code error;
  boost::asio::ip::make_address(host, error);
  return !error;
}

// OpenSSL keeps both keys of the exchange, up to 5 KB, though nothing reads them once it is over. Setting a
// key's type empties it.
void forget_exchange_keys(SSL* ssl) {
  EVP_PKEY* own = nullptr;
  EVP_PKEY* peers = nullptr;
  // NOLINTBEGIN(bugprone-multi-level-implicit-pointer-conversion): within OpenSSL's macros
  SSL_get_tmp_key(ssl, &own);
  SSL_get_peer_tmp_key(ssl, &peers);
  // NOLINTEND(bugprone-multi-level-implicit-pointer-conversion)
  for (EVP_PKEY* key : {own, peers}) {
    if (key != nullptr) EVP_PKEY_set_type(key, EVP_PKEY_EC);
    EVP_PKEY_free(key);
  }
}

}  // namespace

Result<std::shared_ptr<SSL_CTX>> Tls::context_for(const Origin& origin) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, std::size_t>, std::weak_ptr<SSL_CTX>> by_ca_file;
  const std::scoped_lock lock(mutex);
  std::erase_if(by_ca_file, [](const auto& entry) { return entry.second.expired(); });
  auto& shared = by_ca_file[{origin.ca_file, origin.ca_version}];
  if (auto in_use = shared.lock()) return in_use;
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  const bool loaded =
      context && SSL_CTX_set_default_verify_paths(context.get()) == 1 &&
      (origin.ca_file.empty() || SSL_CTX_load_verify_file(context.get(), origin.ca_file.c_str()) == 1);
  if (!loaded) return Error{fmt::format("cannot load the certificate authorities: {}", last_openssl_error())};
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS);
  // So that a write never has to wait for a read.
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION);
  shared = context;
  return context;
}

Result<std::unique_ptr<Tls>> Tls::open(SSL_CTX& context, const std::string& host, Session& session) {
  std::unique_ptr<Tls> tls(new Tls(context));
  BIO* bio = tls->ssl_ != nullptr ? BIO_new(transport()) : nullptr;
  if (bio == nullptr) return Error{fmt::format("cannot start TLS: {}", last_openssl_error())};
  BIO_set_data(bio, tls.get());
  BIO_set_init(bio, 1);
  SSL_set_bio(tls->ssl_, bio, bio);
  SSL_set_connect_state(tls->ssl_);
  if (session) SSL_set_session(tls->ssl_, copy_of(*session).get());
  tls->session_ = &session;
  if (!is_address(host)) SSL_set_tlsext_host_name(tls->ssl_, host.c_str());
  // It takes addresses as well as names.
  if (SSL_set1_host(tls->ssl_, host.c_str()) != 1) return Error{"the host name cannot be verified"};
  return tls;
}

Tls::Tls(SSL_CTX& context) : ssl_(SSL_new(&context)) {}

Tls::~Tls() { SSL_free(ssl_); }

const BIO_METHOD* Tls::transport() {
  static const BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "backstop");
    BIO_meth_set_read_ex(made, [](BIO* bio, char* room, std::size_t size, std::size_t* taken) {
      std::string_view& input = static_cast<Tls*>(BIO_get_data(bio))->input_;
      *taken = input.copy(room, size);
      input.remove_prefix(*taken);
      BIO_clear_retry_flags(bio);
      if (*taken == 0) BIO_set_retry_read(bio);
      return *taken > 0 ? 1 : 0;
    });
    BIO_meth_set_write_ex(made, [](BIO* bio, const char* bytes, std::size_t size, std::size_t* written) {
      static_cast<Tls*>(BIO_get_data(bio))->output_->append(bytes, size);
      *written = size;
      return 1;
    });
    BIO_meth_set_ctrl(made,
                      [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  return method;
}

Result<std::string_view> Tls::decrypt(std::string_view& input, Record& room, std::string& output) {
  input_ = input;
  output_ = &output;
  ERR_clear_error();  // SSL_get_error would take another call's for this one's
  std::size_t size = 0;
  const int verdict = SSL_get_error(ssl_, SSL_read_ex(ssl_, room.data(), room.size(), &size));
  input = std::exchange(input_, {});
  if (!established_ && SSL_is_init_finished(ssl_) == 1) {
    established_ = true;
    forget_exchange_keys(ssl_);
  }
  if (size > 0) on_text();
  if (verdict == SSL_ERROR_NONE || verdict == SSL_ERROR_WANT_READ) return std::string_view(room.data(), size);
  if (const long refusal = SSL_get_verify_result(ssl_); refusal != X509_V_OK) {
    return Error{fmt::format("the TLS certificate was refused: {}", X509_verify_cert_error_string(refusal))};
  }
  return Error{
      fmt::format("{}: {}", established_ ? "TLS failed" : "the TLS handshake failed", last_openssl_error())};
}

// Tickets come before the first reply. Reading one leaves a 16 KB buffer behind, and now, at the end of a
// record, it is safe to free.
void Tls::on_text() {
  Session* session = std::exchange(session_, nullptr);
  if (session == nullptr) return;
  SSL_free_buffers(ssl_);
  if (const SSL_SESSION* own = SSL_get0_session(ssl_); SSL_SESSION_is_resumable(own) == 1)
    *session = copy_of(*own);
}

bool Tls::encrypt(std::string_view text, std::string& output) {
  output_ = &output;
  std::size_t written = 0;
  return text.empty() || SSL_write_ex(ssl_, text.data(), text.size(), &written) == 1;
}

bool Tls::closed_by_peer() const { return (SSL_get_shutdown(ssl_) & SSL_RECEIVED_SHUTDOWN) != 0; }

}  // namespace backstop::net
