#pragma once

#include <functional>
#include <list>

#include "net/pool.hpp"

namespace backstop::net {

// Makes one connection to a pool's origin: DNS, TCP, a proxy's tunnel, TLS.
class Dialer : public std::enable_shared_from_this<Dialer> {
 public:
  struct Connected {
    Socket socket;
    std::unique_ptr<Tls> tls;  // null for plain HTTP
  };
  using Done = std::function<void(Result<Connected, CallError>)>;

  Dialer(Loop& loop, std::shared_ptr<Pool> pool, Done done);
  void start();
  void cancel();  // `done` is dropped

 private:
  template <class Action>
  void unless_over(Action action);
  template <class Next>
  auto then(const char* failure, Next next);
  void finish(Result<Connected, CallError> result);
  void fail(std::string_view what, error_code error);

  void try_next_address();
  void on_connect(Socket& socket, const Tcp::endpoint& address, error_code error);
  void open_tunnel();
  void await_tunnel();
  void secure();
  void shake_hands(std::string_view heard);
  void await_handshake();
  void succeed();

  Loop& loop_;
  std::shared_ptr<Pool> pool_;
  Done done_;

  std::vector<Tcp::endpoint> addresses_;
  std::list<Socket> racing_;  // one for each address tried so far
  std::size_t failures_ = 0;
  Timer head_start_;

  Socket socket_;  // the winner
  std::unique_ptr<Tls> tls_;
  std::string outgoing_;
  std::string incoming_;
};

}  // namespace backstop::net
