#include "backstop/net/blocking_socket.hpp"

#include <boost/asio/write.hpp>

#include "net/asio.hpp"
#include "net/tls.hpp"

namespace backstop::net {

struct BlockingSocket::Parts {
  // Runs one operation to its end, or until it is cancelled for taking too long.
  template <class Start>
  std::optional<Failure> await(Start start) {
    error_code outcome;
    start([&](error_code error, std::size_t size = 0) {
      outcome = error;
      transferred = size;
    });
    io.restart();
    io.run_for(timeout);
    if (!io.stopped()) {
      outcome = socket.cancel(outcome);
      io.run();
    }
    if (outcome == asio::error::operation_aborted) return Failure{"no answer in " + format_duration(timeout)};
    if (outcome == asio::error::eof) return Failure{"it closed the connection"};
    return outcome ? std::optional(Failure{outcome.message()}) : std::nullopt;
  }

  std::optional<Failure> write(std::string_view bytes) {
    if (bytes.empty()) return std::nullopt;
    return await([&](auto done) { asio::async_write(socket, asio::buffer(bytes), done); });
  }

  std::optional<Failure> decrypt(std::string_view input, std::string& text) {
    std::string answer;
    for (Tls::Record room;;) {
      const auto piece = tls->decrypt(input, room, answer);
      if (!piece) return Failure{.message = piece.error().message, .of_tls = true};
      if (piece->empty()) return write(answer);
      text += *piece;
    }
  }

  Duration timeout{};
  asio::io_context io{1};
  Socket socket{io};
  std::size_t transferred = 0;
  std::shared_ptr<SSL_CTX> context;
  Tls::Session session;
  std::unique_ptr<Tls> tls;
};

BlockingSocket::BlockingSocket() : parts_(std::make_unique<Parts>()) {}
BlockingSocket::~BlockingSocket() = default;

Result<std::unique_ptr<BlockingSocket>, BlockingSocket::Failure> BlockingSocket::connect(const Origin& origin,
                                                                                         Duration timeout) {
  std::unique_ptr<BlockingSocket> made(new BlockingSocket());
  Parts& parts = *made->parts_;
  parts.timeout = timeout;
  error_code error;
  const auto addresses = Tcp::resolver(parts.io).resolve(origin.host, std::to_string(origin.port),
                                                         Tcp::resolver::numeric_service, error);
  std::optional<Failure> failure = Failure{error.message()};
  for (const auto& address : addresses) {
    error = parts.socket.close(error);
    failure = parts.await([&](auto done) { parts.socket.async_connect(address.endpoint(), done); });
    if (!failure) break;
  }
  if (failure) return *failure;
  error = parts.socket.set_option(Tcp::no_delay(true), error);
  if (!origin.tls) return made;

  auto context = Tls::context_for(origin);
  auto tls = context ? Tls::open(**context, origin.host, parts.session) : context.error();
  if (!tls) return Failure{.message = tls.error().message, .of_tls = true};
  parts.context = std::move(*context);
  parts.tls = std::move(*tls);
  std::string early_text;
  failure = parts.decrypt({}, early_text);
  while (!failure && !parts.tls->established()) failure = made->receive(early_text);
  if (failure) return *failure;
  return made;
}

std::optional<BlockingSocket::Failure> BlockingSocket::send(std::string_view bytes) {
  if (!parts_->tls) return parts_->write(bytes);
  std::string encrypted;
  if (!parts_->tls->encrypt(bytes, encrypted)) return Failure{.message = "TLS failed", .of_tls = true};
  return parts_->write(encrypted);
}

std::optional<BlockingSocket::Failure> BlockingSocket::receive(std::string& bytes) {
  Tls::Record block;
  const auto read = [&](auto done) { parts_->socket.async_read_some(asio::buffer(block), done); };
  if (auto failure = parts_->await(read)) return failure;
  const std::string_view heard(block.data(), parts_->transferred);
  if (parts_->tls) return parts_->decrypt(heard, bytes);
  bytes += heard;
  return std::nullopt;
}

}  // namespace backstop::net
