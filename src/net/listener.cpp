#include <fmt/format.h>

#include "backstop/net/server.hpp"
#include "net/server_connection.hpp"

namespace backstop::net {
namespace {

class TcpListener final : public Listener {
 public:
  explicit TcpListener(std::vector<Worker> workers)
      : workers_(std::move(workers)),
        acceptor_(workers_.front().loop->core().io),
        pause_(acceptor_.get_executor()) {}

  error_code listen(const std::string& address, std::uint16_t port) {
    error_code error;
    endpoint_ = Tcp::endpoint(asio::ip::make_address(address, error), port);
    if (!error) error = acceptor_.open(endpoint_.protocol(), error);
    if (!error) error = acceptor_.set_option(Tcp::acceptor::reuse_address(true), error);
    if (!error) error = acceptor_.bind(endpoint_, error);
    if (!error) error = acceptor_.listen(Tcp::acceptor::max_listen_connections, error);
    if (!error) endpoint_ = acceptor_.local_endpoint(error);
    if (!error) accept();
    return error;
  }

  std::uint16_t port() const override { return endpoint_.port(); }
  void drain() override { load_->draining = true; }
  std::size_t requests_in_flight() const override { return load_->requests; }

 private:
  void accept() {
    acceptor_.async_accept([this](error_code error, Tcp::socket socket) {
      if (error == asio::error::operation_aborted) return;
      if (!error) {
        hand_over(socket.release());
        accept();
        return;
      }
      // Out of descriptors, most likely. The caller stays in the kernel's queue until one is free.
      pause_.expires_after(std::chrono::milliseconds(20));
      pause_.async_wait([this](error_code cancelled) {
        if (!cancelled) accept();
      });
    });
  }

  void hand_over(int descriptor) {
    const Worker worker = workers_[next_++ % workers_.size()];
    worker.loop->post([worker, descriptor, protocol = endpoint_.protocol(), load = load_] {
      const auto connection = std::make_shared<ServerConnection>(*worker.loop, *worker.service, load);
      error_code error;
      if (connection->socket().assign(protocol, descriptor, error)) {
        ::close(descriptor);
      } else {
        connection->start();
      }
    });
  }

  std::vector<Worker> workers_;
  std::size_t next_ = 0;
  Tcp::acceptor acceptor_;
  Tcp::endpoint endpoint_;
  asio::steady_timer pause_;
  std::shared_ptr<ServerLoad> load_ = std::make_shared<ServerLoad>();
};

}  // namespace

Result<std::unique_ptr<Listener>> Listener::open(const std::string& address, std::uint16_t port,
                                                 std::vector<Worker> workers) {
  auto listener = std::make_unique<TcpListener>(std::move(workers));
  if (const error_code error = listener->listen(address, port)) {
    return Error{fmt::format("cannot listen on {} port {}: {}", address, port, error.message())};
  }
  return std::unique_ptr<Listener>(std::move(listener));
}

}  // namespace backstop::net
