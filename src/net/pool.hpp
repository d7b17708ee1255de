#pragma once

#include <functional>
#include <thread>

#include "net/asio.hpp"
#include "net/tls.hpp"

namespace backstop::net {

// One loop's connections to one origin, and what is needed to make another.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  using Ready = std::function<void(const std::optional<CallError>&)>;

  static std::shared_ptr<Pool> of(Loop& loop, const std::shared_ptr<const Origin>& origin);
  Pool(Loop& loop, std::shared_ptr<const Origin> origin);

  const Origin& origin() const { return *origin_; }
  const std::string& authority() const { return authority_; }

  // Makes addresses() and open_tls() usable; `ready` follows on the loop. All who wait share one look-up.
  void prepare(Ready ready);
  const std::vector<Tcp::endpoint>& addresses() const { return addresses_; }  // the likeliest first
  Result<std::unique_ptr<Tls>> open_tls() { return Tls::open(*tls_context_, origin_->host, tls_session_); }
  void prefer(const Tcp::endpoint& address);
  void start_afresh();  // after a failure: a new look-up, another address first, and a full handshake
  void shut_down();

  std::vector<ClientConnection*> idle;  // each is kept alive by its pending read

 private:
  struct Findings;
  static Findings look_up(const Origin& origin);
  void start_look_up();
  void take(Findings findings);

  Loop& loop_;
  std::shared_ptr<const Origin> origin_;
  std::string authority_;
  std::vector<Tcp::endpoint> addresses_;
  Time addresses_expire_;
  std::shared_ptr<SSL_CTX> tls_context_;
  Tls::Session tls_session_;
  std::vector<Ready> waiting_;
  // A thread for each pool, since on Asio's one a silent name server would hold up the fallback's look-up
  // too.
  std::jthread look_up_;
};

// Keeps the order within each family, but lets them take turns, as RFC 8305 asks.
std::vector<Tcp::endpoint> interleave_families(std::vector<Tcp::endpoint> addresses);

}  // namespace backstop::net
