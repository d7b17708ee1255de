#include "net/dialer.hpp"

#include <fmt/format.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <boost/asio/read_until.hpp>
#include <boost/asio/write.hpp>

#include "backstop/core/text.hpp"

namespace backstop::net {
namespace {

constexpr auto head_start = std::chrono::milliseconds(250);  // of each address over the next (RFC 8305)

// A call may be silent for ten minutes, and NAT gateways forget a flow after four to six.
void keep_alive(Socket& socket) {
  error_code ignored;
  ignored = socket.set_option(Socket::keep_alive(true), ignored);
  for (const auto& [option, value] : {std::pair(TCP_KEEPIDLE, 30), {TCP_KEEPINTVL, 15}, {TCP_KEEPCNT, 4}})
    setsockopt(socket.native_handle(), IPPROTO_TCP, option, &value, sizeof value);
}

}  // namespace

Dialer::Dialer(Loop& loop, std::shared_ptr<Pool> pool, Done done)
    : loop_(loop),
      pool_(std::move(pool)),
      done_(std::move(done)),
      head_start_(loop),
      socket_(loop.core().io.get_executor()) {}

template <class Action>
void Dialer::unless_over(Action action) {
  try {
    if (done_) action();
  } catch (const std::bad_alloc&) {
    loop_.core().spend_reserve();
    if (done_) finish(out_of_memory_error());
  }
}

template <class Next>
auto Dialer::then(const char* failure, Next next) {
  return [this, self = shared_from_this(), failure, next](error_code error, std::size_t size) {
    unless_over([&] {
      if (error) {
        fail(failure, error);
      } else {
        next(size);
      }
    });
  };
}

void Dialer::start() {
  pool_->prepare([this, self = shared_from_this()](const std::optional<CallError>& error) {
    unless_over([&] {
      if (error) {
        finish(*error);
      } else {
        addresses_ = pool_->addresses();
        try_next_address();
      }
    });
  });
}

void Dialer::cancel() {
  done_ = nullptr;
  head_start_.cancel();
  error_code ignored;
  ignored = socket_.close(ignored);
  for (Socket& socket : racing_) ignored = socket.close(ignored);
}

void Dialer::finish(Result<Connected, CallError> result) {
  const Done done = std::move(done_);
  cancel();
  done(std::move(result));
}

void Dialer::fail(std::string_view what, error_code error) {
  finish(CallError{.message = fmt::format("{}: {}", what, error.message()), .local = is_shortage(error)});
}

void Dialer::try_next_address() {
  const Tcp::endpoint& address = addresses_.at(racing_.size());
  Socket& socket = racing_.emplace_back(socket_.get_executor());
  // If this fails, connecting opens it again and reports why it cannot.
  if (error_code error; is_shortage(socket.open(address.protocol(), error)))
    loop_.core().close_idle_connections();
  socket.async_connect(address, [this, self = shared_from_this(), &socket, &address](error_code error) {
    unless_over([&] { on_connect(socket, address, error); });
  });
  head_start_.cancel();
  if (racing_.size() == addresses_.size()) return;
  head_start_.set(Clock::now() + head_start, weak_from_this(),
                  [this] { unless_over([this] { try_next_address(); }); });
}

void Dialer::on_connect(Socket& socket, const Tcp::endpoint& address, error_code error) {
  if (socket_.is_open()) return;  // another has won
  const bool tunnels = pool_->origin().proxy.has_value();
  error_code ignored;
  if (error) {
    ignored = socket.close(ignored);
    if (++failures_ == addresses_.size()) {
      fail(tunnels ? "cannot connect to the proxy" : "cannot connect", error);
    } else if (racing_.size() < addresses_.size()) {
      try_next_address();
    }
    return;
  }
  head_start_.cancel();
  socket_ = std::move(socket);
  for (Socket& loser : racing_) ignored = loser.close(ignored);
  keep_alive(socket_);
  pool_->prefer(address);
  if (tunnels) {
    open_tunnel();
  } else {
    secure();
  }
}

void Dialer::open_tunnel() {
  const Origin& origin = pool_->origin();
  const std::string target =
      fmt::format(fmt::runtime(contains(origin.host, ":") ? "[{}]:{}" : "{}:{}"), origin.host, origin.port);
  outgoing_ = fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n", target);
  if (const std::string& credential = origin.proxy->authorization; !credential.empty()) {
    append_header(outgoing_, "Proxy-Authorization", credential);
  }
  outgoing_ += "\r\n";
  asio::async_write(socket_, asio::buffer(outgoing_),
                    then("the proxy hung up", [this](std::size_t) { await_tunnel(); }));
}

void Dialer::await_tunnel() {
  asio::async_read_until(
      socket_, asio::dynamic_buffer(incoming_, 16 * 1024), "\r\n\r\n",
      then("the proxy hung up", [this](std::size_t) {
        const auto status = parse_integer(incoming_.substr(incoming_.find(' ') + 1, 3)).value_or(0);
        if (status / 100 == 2) {
          secure();
        } else {
          finish(CallError{fmt::format("the proxy refused the tunnel with HTTP {}", status)});
        }
      }));
}

void Dialer::secure() {
  if (!pool_->origin().tls) {
    succeed();
    return;
  }
  auto tls = pool_->open_tls();
  if (!tls) {
    finish(CallError{tls.error().message});
    return;
  }
  tls_ = std::move(*tls);
  shake_hands({});
}

void Dialer::shake_hands(std::string_view heard) {
  outgoing_.clear();
  Tls::Record room;
  const auto early = tls_->decrypt(heard, room, outgoing_);
  if (!early || !early->empty()) {
    finish(CallError{early ? "the provider spoke before it was asked" : early.error().message});
    return;
  }
  asio::async_write(socket_, asio::buffer(outgoing_),
                    then("the TLS handshake failed", [this](std::size_t) { await_handshake(); }));
}

void Dialer::await_handshake() {
  if (tls_->established()) {
    succeed();
    return;
  }
  incoming_.resize(8 * 1024);
  socket_.async_read_some(asio::buffer(incoming_), then("the TLS handshake failed", [this](std::size_t size) {
                            shake_hands({incoming_.data(), size});
                          }));
}

// Having waited to connect, Asio would watch the socket for room to write for good, and so wake the loop once
// more for each read. Handing it over afresh ends that.
void Dialer::succeed() {
  error_code error;
  const Tcp protocol = socket_.local_endpoint(error).protocol();
  const int descriptor = socket_.release(error);
  if (socket_.assign(protocol, descriptor, error)) {
    ::close(descriptor);
    fail("cannot connect", error);
    return;
  }
  finish(Connected{std::move(socket_), std::move(tls_)});
}

}  // namespace backstop::net
