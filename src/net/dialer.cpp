#include "net/dialer.hpp"

#include <fmt/format.h>

#include <boost/asio/read_until.hpp>
#include <boost/asio/write.hpp>

#include "backstop/core/text.hpp"

namespace backstop::net {
namespace {

constexpr auto address_lifetime = std::chrono::seconds(30);

class Dialer : public std::enable_shared_from_this<Dialer> {
 public:
  Dialer(std::shared_ptr<Wire> wire, Pool& pool, std::function<void(std::optional<Error>)> done)
      : wire_(std::move(wire)),
        pool_(pool),
        origin_(pool.origin),
        done_(std::move(done)),
        resolver_(wire_->socket().get_executor()) {}

  void resolve() {
    const std::string& host = origin_->proxy ? origin_->proxy->host : origin_->host;
    const std::uint16_t port = origin_->proxy ? origin_->proxy->port : origin_->port;
    if (is_address(host)) {
      connect({Tcp::endpoint(asio::ip::make_address(host), port)});
    } else if (Clock::now() < pool_.addresses_expire) {
      connect(pool_.addresses);
    } else {
      // Asio looks names up on a thread of its own.
      resolver_.async_resolve(
          host, std::to_string(port), Tcp::resolver::numeric_service,
          then("cannot resolve the host", [this](const Tcp::resolver::results_type& found) {
            pool_.addresses.assign(found.begin(), found.end());
            pool_.addresses_expire = Clock::now() + address_lifetime;
            connect(pool_.addresses);
          }));
    }
  }

 private:
  template <class Next>
  struct Step {
    std::shared_ptr<Dialer> dialer;
    const char* failure;
    Next next;

    template <class... Results>
    void operator()(error_code error, const Results&... results) {
      if (dialer->wire_->closed()) return;
      if (error) {
        dialer->fail(failure, error);
      } else {
        next(results...);
      }
    }
  };

  template <class Next>
  Step<Next> then(const char* failure, Next next) {
    return {shared_from_this(), failure, std::move(next)};
  }

  void fail(Error error) {
    pool_.addresses_expire = {};
    done_(std::move(error));
  }
  void fail(std::string_view what, error_code error) { fail({fmt::format("{}: {}", what, error.message())}); }

  void connect(std::vector<Tcp::endpoint> addresses) {
    // If these never answer, the next connection starts with another.
    if (pool_.addresses.size() > 1) std::ranges::rotate(pool_.addresses, pool_.addresses.begin() + 1);
    addresses_ = std::move(addresses);
    connect_to(0);
  }

  // Asio's own loop gives up on all addresses when one socket cannot be opened, and hides the cause.
  void connect_to(std::size_t index) {
    error_code ignored;
    ignored = wire_->socket().close(ignored);
    wire_->socket().async_connect(
        addresses_[index], [this, self = shared_from_this(), index](error_code error) {
          if (wire_->closed()) return;
          if (!error) {
            std::ranges::rotate(pool_.addresses, std::ranges::find(pool_.addresses, addresses_[index]));
            origin_->proxy ? open_tunnel() : secure();
          } else if (index + 1 < addresses_.size()) {
            connect_to(index + 1);
          } else {
            fail(origin_->proxy ? "cannot connect to the proxy" : "cannot connect", error);
          }
        });
  }

  void open_tunnel() {
    const std::string target = fmt::format(fmt::runtime(contains(origin_->host, ":") ? "[{}]:{}" : "{}:{}"),
                                           origin_->host, origin_->port);
    outgoing_ = fmt::format("CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n", target);
    if (const std::string& credential = origin_->proxy->authorization; !credential.empty()) {
      append_header(outgoing_, "Proxy-Authorization", credential);
    }
    outgoing_ += "\r\n";
    asio::async_write(wire_->socket(), asio::buffer(outgoing_),
                      then("the proxy hung up", [this](std::size_t) { await_tunnel(); }));
  }

  void await_tunnel() {
    asio::async_read_until(wire_->socket(), asio::dynamic_buffer(incoming_, 16 * 1024), "\r\n\r\n",
                           then("the proxy hung up", [this](std::size_t) {
                             const auto status =
                                 parse_integer(incoming_.substr(incoming_.find(' ') + 1, 3)).value_or(0);
                             if (status / 100 == 2) {
                               secure();
                             } else {
                               done_(Error{fmt::format("the proxy refused the tunnel with HTTP {}", status)});
                             }
                           }));
  }

  void secure() {
    if (!origin_->tls) {
      done_(std::nullopt);
      return;
    }
    auto tls = Tls::open(*origin_);
    if (!tls) {
      done_(tls.error());
      return;
    }
    tls_ = std::move(*tls);
    shake_hands({});
  }

  void shake_hands(std::string_view heard) {
    outgoing_.clear();
    Tls::Record room;
    const auto early = tls_->decrypt(heard, room, outgoing_);
    if (!early || !early->empty()) {
      fail(early ? Error{"the provider spoke before it was asked"} : early.error());
      return;
    }
    asio::async_write(wire_->socket(), asio::buffer(outgoing_),
                      then("the TLS handshake failed", [this](std::size_t) { await_handshake(); }));
  }

  void await_handshake() {
    if (tls_->established()) {
      wire_->use_tls(std::move(tls_));
      done_(std::nullopt);
      return;
    }
    incoming_.resize(8 * 1024);
    wire_->socket().async_read_some(
        asio::buffer(incoming_), then("the TLS handshake failed",
                                      [this](std::size_t size) { shake_hands({incoming_.data(), size}); }));
  }

  std::shared_ptr<Wire> wire_;
  Pool& pool_;
  std::shared_ptr<const Origin> origin_;
  std::function<void(std::optional<Error>)> done_;
  Tcp::resolver resolver_;
  std::vector<Tcp::endpoint> addresses_;
  std::unique_ptr<Tls> tls_;
  std::string outgoing_;
  std::string incoming_;
};

}  // namespace

void dial(std::shared_ptr<Wire> wire, Pool& pool, std::function<void(std::optional<Error>)> done) {
  std::make_shared<Dialer>(std::move(wire), pool, std::move(done))->resolve();
}

}  // namespace backstop::net
