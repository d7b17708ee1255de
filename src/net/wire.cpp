#include "net/wire.hpp"

namespace backstop::net {

void Wire::close() {
  closed_ = true;
  never_expire();
  error_code ignored;
  ignored = socket_.close(ignored);
}

void Wire::start_reading() {
  error_code ignored;
  ignored = socket_.set_option(Tcp::no_delay(true), ignored);
  ignored = socket_.non_blocking(true, ignored);
  read();
}

void Wire::set_reading(bool wanted) {
  wants_input_ = wanted;
  read();
}

void Wire::read() {
  if (reading_ || closed_ || !wants_input_) return;
  reading_ = true;
  auto handler = [self = shared_from_this()](error_code error, std::size_t size) {
    self->on_read(error, size);
  };
  if (tls_) {
    tls_->async_read_some(asio::buffer(buffer_), std::move(handler));
  } else {
    socket_.async_read_some(asio::buffer(buffer_), std::move(handler));
  }
}

void Wire::on_read(error_code error, std::size_t size) {
  if (closed_) return;
  if (error) {
    on_read_error(error);  // and reading_ stays set: there is nothing more to read
    return;
  }
  take({buffer_.data(), size});
  // One large read at most, so that an upload leaves the other connections their turn.
  if (size == buffer_.size() && !tls_ && !closed_ && wants_input_) {
    char* scratch = loop_.core().scratch.get();
    size = socket_.read_some(asio::buffer(scratch, Loop::Core::scratch_size), error);
    if (!error) {
      take({scratch, size});
    } else if (error != asio::error::would_block) {
      on_read_error(error);
      return;
    }
  }
  reading_ = false;
  read();
}

void Wire::take(std::string_view bytes) {
  if (unused_.empty()) {
    on_input(bytes);
    if (!bytes.empty()) unused_ = bytes;
  } else {
    unused_ += bytes;
    offer_unused();
  }
}

void Wire::offer_unused() {
  std::string_view input = unused_;
  on_input(input);
  unused_.erase(0, unused_.size() - input.size());
  if (unused_.empty()) unused_.shrink_to_fit();
}

void Wire::send(const Pieces& pieces) {
  if (closed_) return;
  const bool idle = unsent_ == 0;
  std::size_t written = 0;
  if (idle && !tls_) {
    // Nearly always the kernel takes it all, and nothing is copied. An error shows again in write().
    std::array<asio::const_buffer, std::tuple_size_v<Pieces>> buffers;
    std::ranges::transform(pieces, buffers.begin(),
                           [](std::string_view piece) { return asio::buffer(piece); });
    error_code ignored;
    written = socket_.write_some(buffers, ignored);
  }
  for (const std::string_view piece : pieces) {
    const std::size_t skipped = std::min(written, piece.size());
    written -= skipped;
    if (skipped < piece.size()) queued_ += piece.substr(skipped);
    unsent_ += piece.size() - skipped;
  }
  if (idle && unsent_ > 0) write();
}

void Wire::send_shared(std::shared_ptr<const std::string> bytes) {
  const bool idle = unsent_ == 0;
  unsent_ += bytes->size();
  shared_ = std::move(bytes);
  if (idle) write();
}

void Wire::write() {
  if (!sending_) {
    sending_ = queued_.empty() ? std::exchange(shared_, nullptr)
                               : std::make_shared<std::string>(std::exchange(queued_, {}));
  }
  auto handler = [this, self = shared_from_this()](error_code error, std::size_t size) {
    if (closed_) return;
    if (error) {
      on_write_error();
      return;
    }
    sent_ += size;
    unsent_ -= size;
    if (sent_ == sending_->size()) {
      sending_.reset();
      sent_ = 0;
    }
    if (unsent() > 0) write();
    on_written();
  };
  if (tls_) {
    tls_->async_write_some(asio::buffer(*sending_) + sent_, std::move(handler));
  } else {
    socket_.async_write_some(asio::buffer(*sending_) + sent_, std::move(handler));
  }
}

void Wire::expire_in(Duration duration) {
  if (closed_) return;
  if (!std::exchange(watched_, true)) watchdog_.on_expiry(weak_from_this(), [this] { on_deadline(); });
  watchdog_.expire_at(Clock::now() + duration);
}

}  // namespace backstop::net
