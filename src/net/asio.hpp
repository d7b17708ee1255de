#pragma once

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <list>
#include <optional>

#include "backstop/net/client.hpp"
#include "backstop/net/loop.hpp"
#include "net/rounds.hpp"

namespace backstop::net {

namespace asio = boost::asio;
using boost::system::error_code;
using Tcp = asio::ip::tcp;
// The concrete executor spares every operation a type-erased one.
using Socket = asio::basic_stream_socket<Tcp, asio::io_context::executor_type>;

// One loop's connections to one origin.
struct Pool {
  std::shared_ptr<const Origin> origin;
  std::string authority;
  std::vector<ClientConnection*> idle;  // each is kept alive by its pending read
  std::vector<Tcp::endpoint> addresses;
  Time addresses_expire;
};

class ServerConnection;

struct Loop::Core {
  void add(Timer& timer, Time when);
  void ring_at(Time when);
  void ring();

  // An allocation that fails in `action` ends the request of `owner`.
  void run_for(const std::shared_ptr<void>& owner, const std::function<void()>& action);
  bool cut_request_of(const std::shared_ptr<void>& owner);  // false if it has none

  // Destroying `io` destroys the connections, which use what is declared before it.
  Timer::Queue timers;
  std::list<Pool> pools;
  std::list<ServerConnection*> callers;
  static constexpr std::size_t scratch_size = 256 * 1024;
  std::unique_ptr<char[]> scratch = std::make_unique_for_overwrite<char[]>(scratch_size);

  asio::io_context io{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  Rounds rounds{io};
  asio::steady_timer alarm{io};  // one for all timers
  Time alarm_time = Time::max();
  std::optional<asio::signal_set> signals;
  // For short, long and huge tasks; each is started on first need.
  std::array<std::optional<asio::thread_pool>, 3> helpers;
};

}  // namespace backstop::net
