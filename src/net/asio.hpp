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
#include "net/io_batch.hpp"

namespace backstop::net {

namespace asio = boost::asio;
using boost::system::error_code;
using Tcp = asio::ip::tcp;
// The concrete executor spares every operation a type-erased one.
using Socket = asio::basic_stream_socket<Tcp, asio::io_context::executor_type>;

class Pool;
class ServerConnection;

bool is_shortage(error_code error);  // of this process's descriptors or memory
CallError out_of_memory_error();

struct Loop::Core {
  void add(Timer& timer, Time when);
  void ring_at(Time when);
  void ring_after_input(Time now, std::size_t turns_left, std::size_t quiet_turns);
  void ring(Time now);

  // An allocation that fails in `action` ends the request of `owner`.
  void run_for(const std::shared_ptr<void>& owner, const std::function<void()>& action);
  bool cut_request_of(const std::shared_ptr<void>& owner);  // false if it has none
  void spend_reserve() { reserve.reset(); }
  void close_idle_connections();  // to providers, for their descriptors

  // Destroying `io` destroys the connections, which use what is declared before it.
  Timer::Queue timers;
  std::vector<std::shared_ptr<Pool>> pools;
  std::size_t open_connections = 0;
  std::list<ServerConnection*> callers;
  static constexpr std::size_t scratch_size = 256 * 1024;
  std::unique_ptr<char[]> scratch = std::make_unique_for_overwrite<char[]>(scratch_size);
  // Freed when memory runs out, so that the request can still be answered and logged.
  static constexpr std::size_t reserve_size = 1024 * 1024;
  std::unique_ptr<char[]> reserve;

  asio::io_context io{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  IoBatch batch{io};
  asio::steady_timer alarm{io};  // one for all timers
  Time alarm_time = Time::max();
  std::optional<asio::signal_set> signals;
  // For short, long and huge tasks; each is started on first need.
  std::array<std::optional<asio::thread_pool>, 3> helpers;
};

}  // namespace backstop::net
