#pragma once

#include <boost/asio/io_context.hpp>
#include <memory>
#include <vector>

namespace backstop::net {

class Wire;

// Serves the sockets that are ready together in phases: all their input is handled, then all that this wrote
// is sent, then all read on. The kernel's code and ours then do not take turns at evicting each other from
// the CPU's caches, and a peer is woken once for many messages. A round never waits for more to come.
class Rounds {
 public:
  explicit Rounds(boost::asio::io_context& io) : io_(io) {}

  void add_input(std::shared_ptr<Wire> wire);
  void add_output(std::shared_ptr<Wire> wire);

 private:
  using Wires = std::vector<std::shared_ptr<Wire>>;

  void schedule();
  void run();

  boost::asio::io_context& io_;
  bool scheduled_ = false;
  Wires with_input_;
  Wires with_output_;
};

}  // namespace backstop::net
