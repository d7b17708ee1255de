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
        pause_(acceptor_.get_executor()) {
    load_->connections_by_worker.resize(workers_.size());
  }

  error_code listen(const std::string& address, std::uint16_t port) {
    error_code error;
    endpoint_ = Tcp::endpoint(asio::ip::make_address(address, error), port);
    if (!error) error = acceptor_.open(endpoint_.protocol(), error);
    if (!error) error = acceptor_.set_option(Tcp::acceptor::reuse_address(true), error);
    if (!error) error = acceptor_.bind(endpoint_, error);
    if (!error) error = acceptor_.listen(Tcp::acceptor::max_listen_connections, error);
    if (!error) endpoint_ = acceptor_.local_endpoint(error);
    if (!error) error = acceptor_.non_blocking(true, error);
    if (error) return error;
    renew_spares();
    await_caller();
    return {};
  }

  std::uint16_t port() const override { return endpoint_.port(); }
  void drain() override { load_->draining = true; }
  std::size_t requests_in_flight() const override { return load_->requests; }

 private:
  void await_caller() {
    acceptor_.async_wait(Tcp::acceptor::wait_read, [this](error_code error) {
      if (!error) accept();
    });
  }

  void accept() {
    error_code error;
    Tcp::socket socket = acceptor_.accept(error);
    if (is_shortage(error)) {
      spares_.clear();
      socket = acceptor_.accept(error);
      for (const Worker& worker : workers_)
        worker.loop->post([loop = worker.loop] { loop->core().close_idle_connections(); });
    }
    const bool has_spares = renew_spares();
    if (!is_shortage(error)) {
      await_caller();
      if (!error) hand_over(socket.release(), !has_spares);
      return;
    }
    // The caller stays in the kernel's queue until a descriptor is free.
    pause_.expires_after(std::chrono::milliseconds(20));
    pause_.async_wait([this](error_code cancelled) {
      if (!cancelled) await_caller();
    });
  }

  bool renew_spares() {
    constexpr std::size_t wanted = 8;
    while (spares_.size() < wanted) {
      Socket spare(workers_.front().loop->core().io.get_executor());
      if (error_code error; spare.open(endpoint_.protocol(), error)) return false;
      spares_.push_back(std::move(spare));
    }
    return true;
  }

  void hand_over(int descriptor, bool is_spare) {
    auto& counts = load_->connections_by_worker;
    const auto index =
        static_cast<std::size_t>(std::min_element(counts.begin(), counts.end()) - counts.begin());
    ++counts[index];
    const Worker worker = workers_[index];
    worker.loop->post([worker, index, descriptor, is_spare, protocol = endpoint_.protocol(), load = load_] {
      Socket socket(worker.loop->core().io.get_executor());
      error_code error;
      if (socket.assign(protocol, descriptor, error)) ::close(descriptor);
      const auto connection = std::make_shared<ServerConnection>(*worker.loop, *worker.service, load, index);
      connection->socket() = std::move(socket);
      if (!error) connection->start(is_spare);
    });
  }

  std::vector<Worker> workers_;
  // Descriptors kept back so that a health check, or a 503, can be given when all others are in use.
  std::vector<Socket> spares_;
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
