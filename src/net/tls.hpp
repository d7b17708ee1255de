#pragma once

#include <openssl/ssl.h>

#include <array>
#include <memory>
#include <string>
#include <string_view>

#include "backstop/net/client.hpp"

namespace backstop::net {

// The client's side of one verified TLS connection, as a filter of bytes. It does no I/O, and holds no
// buffer between records, where Asio's stream holds 68 KB for each connection.
class Tls {
 public:
  using Session = std::shared_ptr<SSL_SESSION>;
  using Record = std::array<char, 16 * 1024>;

  // Slow, unless someone still holds the context for the same authorities.
  static Result<std::shared_ptr<SSL_CTX>> context_for(const Origin& origin);
  // Resumes `session` if there is one, and later puts its own there. A resumed connection needs no
  // certificate check, and shares the chain that would otherwise be a third of its memory.
  static Result<std::unique_ptr<Tls>> open(SSL_CTX& context, const std::string& host, Session& session);
  Tls(const Tls&) = delete;
  Tls& operator=(const Tls&) = delete;
  ~Tls();

  // Gives the next plain text, in `room`, and removes from `input` what it has used. Nothing comes once
  // that is used up. What the protocol has to say, the handshake included, is added to `output`.
  Result<std::string_view> decrypt(std::string_view& input, Record& room, std::string& output);
  bool encrypt(std::string_view text, std::string& output);

  static std::size_t overhead_for(std::size_t size) { return 32 * (4 + size / sizeof(Record)); }  // at most

  bool established() const { return established_; }
  bool closed_by_peer() const;

 private:
  explicit Tls(SSL_CTX& context);
  static const BIO_METHOD* transport();

  void on_text();

  SSL* ssl_;
  Session* session_ = nullptr;  // until it has been renewed
  bool established_ = false;
  std::string_view input_;
  std::string* output_ = nullptr;
};

}  // namespace backstop::net
