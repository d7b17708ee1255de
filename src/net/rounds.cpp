#include "net/rounds.hpp"

#include "net/wire.hpp"

namespace backstop::net {

void Rounds::add_input(std::shared_ptr<Wire> wire) {
  with_input_.push_back(std::move(wire));
  schedule();
}

void Rounds::add_output(std::shared_ptr<Wire> wire) {
  with_output_.push_back(std::move(wire));
  schedule();
}

// What is posted runs after the sockets that are ready now.
void Rounds::schedule() {
  if (!std::exchange(scheduled_, true)) asio::post(io_, [this] { run(); });
}

void Rounds::run() {
  for (const auto& wire : with_input_) wire->handle_input();
  // NOLINTNEXTLINE(modernize-loop-convert): sending can add to the list
  for (std::size_t i = 0; i < with_output_.size(); ++i) with_output_[i]->end_round();
  scheduled_ = false;
  with_output_.clear();
  for (const auto& wire : with_input_) wire->read_on();
  with_input_.clear();
}

}  // namespace backstop::net
