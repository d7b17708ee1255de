#pragma once

#include <boost/asio/io_context.hpp>
#include <memory>
#include <vector>

namespace backstop::net {

class Connection;

// Serves the sockets that are ready together in phases: all their input is handled, then all that this wrote
// is sent, then all read on. The kernel's code and ours then do not take turns at evicting each other from
// the CPU's caches, and a peer is woken once for many messages. A batch never waits for more to come.
class IoBatch {
 public:
  explicit IoBatch(boost::asio::io_context& io) : io_(io) {}

  void add_input(std::shared_ptr<Connection> connection);
  void add_output(std::shared_ptr<Connection> connection);
  std::size_t reads() const { return reads_; }  // ever

 private:
  using Connections = std::vector<std::shared_ptr<Connection>>;

  void schedule();
  void run();

  boost::asio::io_context& io_;
  std::size_t reads_ = 0;
  bool scheduled_ = false;
  Connections with_input_;
  Connections with_output_;
};

}  // namespace backstop::net
