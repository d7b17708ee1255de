#include "net/io_batch.hpp"

#include "net/connection.hpp"

namespace backstop::net {

void IoBatch::add_input(std::shared_ptr<Connection> connection) {
  ++reads_;
  schedule();
  with_input_.push_back(std::move(connection));
}

void IoBatch::add_output(std::shared_ptr<Connection> connection) {
  schedule();
  with_output_.push_back(std::move(connection));
}

// What is posted runs after the sockets that are ready now.
void IoBatch::schedule() {
  if (!scheduled_) asio::post(io_, [this] { run(); });
  scheduled_ = true;
}

void IoBatch::run() {
  for (const auto& connection : with_input_) connection->guarded([&] { connection->handle_input(); });
  // NOLINTNEXTLINE(modernize-loop-convert): sending can add to the list
  for (std::size_t i = 0; i < with_output_.size(); ++i) {
    Connection& connection = *with_output_[i];
    connection.guarded([&] { connection.send_batched(); });
  }
  scheduled_ = false;
  with_output_.clear();
  for (const auto& connection : with_input_) connection->guarded([&] { connection->read_on(); });
  with_input_.clear();
}

}  // namespace backstop::net
