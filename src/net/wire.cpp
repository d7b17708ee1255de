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
  auto handler = [this, self = shared_from_this()](error_code error, std::size_t size) mutable {
    read_error_ = error;
    read_size_ = size;
    loop_.core().rounds.add_input(std::move(self));
  };
  if (tls_) {
    tls_->async_read_some(asio::buffer(buffer_), std::move(handler));
  } else {
    socket_.async_read_some(asio::buffer(buffer_), std::move(handler));
  }
}

void Wire::handle_input() {
  if (!closed_ && !read_error_) take({buffer_.data(), read_size_});
  // One large read at most, so that an upload leaves the other connections their turn.
  if (read_size_ == buffer_.size() && !tls_ && !closed_ && wants_input_) {
    char* scratch = loop_.core().scratch.get();
    const std::size_t size = socket_.read_some(asio::buffer(scratch, Loop::Core::scratch_size), read_error_);
    if (read_error_ == asio::error::would_block) read_error_.clear();
    if (size > 0) take({scratch, size});
  }
  if (!closed_ && read_error_) on_read_error(read_error_);
}

void Wire::read_on() {
  if (read_error_) return;  // and reading_ stays set: there is nothing more to read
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
  std::size_t size = 0;
  for (const std::string_view piece : pieces) size += piece.size();
  const bool idle = unsent_ == 0;
  const bool joins_round = idle && !tls_ && size <= most_bytes_in_round;
  std::size_t written = 0;
  if (idle && !tls_ && !joins_round) {
    // Nearly always the kernel takes it all, and nothing is copied. An error shows again in write().
    std::array<asio::const_buffer, std::tuple_size_v<Pieces>> buffers;
    std::ranges::transform(pieces, buffers.begin(),
                           [](std::string_view piece) { return asio::buffer(piece); });
    error_code ignored;
    written = socket_.write_some(buffers, ignored);
  }
  if (written == size) return;
  unsent_ += size - written;
  if (idle) queued_.reserve(unsent_);
  for (const std::string_view piece : pieces) {
    const std::size_t skipped = std::min(written, piece.size());
    written -= skipped;
    queued_ += piece.substr(skipped);
  }
  if (joins_round) {
    in_round_ = true;
    loop_.core().rounds.add_output(shared_from_this());
  } else if (idle) {
    write();
  }
}

void Wire::send_queued() {
  in_round_ = false;
  if (closed_) return;
  error_code ignored;  // it shows again in write()
  const std::size_t written = socket_.write_some(asio::buffer(queued_), ignored);
  unsent_ -= written;
  queued_.erase(0, written);
  if (queued_.capacity() > most_bytes_in_round) queued_.shrink_to_fit();
  if (unsent_ > 0) write();
  if (written > 0) on_written();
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
