#include "net/connection.hpp"

namespace backstop::net {

void Connection::close() {
  closed_ = true;
  never_expire();
  error_code ignored;
  ignored = socket_.close(ignored);
}

void Connection::recover() {
  loop_.core().spend_reserve();
  std::string().swap(unused_);
  try {
    on_out_of_memory();
  } catch (const std::bad_alloc&) {
    close();
  }
}

void Connection::start_reading() {
  error_code ignored;
  ignored = socket_.set_option(Tcp::no_delay(true), ignored);
  ignored = socket_.non_blocking(true, ignored);
  read();
}

void Connection::set_reading(bool wanted) {
  wants_input_ = wanted;
  read();
}

// Waiting needs no buffer, where a pending read would hold one for as long as the connection is quiet.
void Connection::read() {
  if (reading_ || closed_ || !wants_input_) return;
  reading_ = true;
  socket_.async_wait(Socket::wait_read, [this, self = shared_from_this()](error_code error) {
    read_error_ = error;
    guarded([&] { loop_.core().batch.add_input(self); });
  });
}

// A large message is read through while its start is still in the CPU's cache, but an upload must leave the
// other connections their turn.
void Connection::handle_input() {
  constexpr std::size_t read_size = Loop::Core::scratch_size;
  constexpr std::size_t most_reads = 4;
  const Clock::Instant instant;
  char* scratch = loop_.core().scratch.get();
  for (std::size_t reads = 0; reads < most_reads && !closed_ && !read_error_ && wants_input_; ++reads) {
    const std::size_t size = socket_.read_some(asio::buffer(scratch, read_size), read_error_);
    if (read_error_ == asio::error::would_block) read_error_.clear();
    if (size > 0) receive({scratch, size});
    if (size < read_size) break;
  }
  if (!closed_ && read_error_) on_read_error(read_error_);
}

void Connection::read_on() {
  if (read_error_) return;  // and reading_ stays set: there is nothing more to read
  reading_ = false;
  read();
}

void Connection::receive(std::string_view bytes) {
  if (!tls_) {
    take(bytes);
    return;
  }
  Tls::Record room;
  while (!bytes.empty() && !closed_ && !read_error_) {
    const bool idle = unsent() == 0;
    const auto text = tls_->decrypt(bytes, room, queued_);
    if (!text) {
      read_error_ = tls_->closed_by_peer() ? error_code(asio::error::eof)
                                           : make_error_code(boost::system::errc::protocol_error);
      return;
    }
    if (idle) start_sending();  // such as the answer to a change of keys
    if (!text->empty()) take(*text);
  }
}

void Connection::take(std::string_view bytes) {
  if (unused_.empty()) {
    on_input(bytes);
    if (!bytes.empty()) unused_ = bytes;
  } else {
    unused_ += bytes;
    offer_unused();
  }
}

void Connection::offer_unused() {
  std::string_view input = unused_;
  on_input(input);
  unused_.erase(0, unused_.size() - input.size());
  if (unused_.empty()) unused_.shrink_to_fit();
}

std::size_t Connection::unsent() const { return sending_.size() + queued_.size() + rest_of_shared_.size(); }

void Connection::send(const Pieces& pieces) {
  if (closed_) return;
  std::size_t size = 0;
  for (const std::string_view piece : pieces) size += piece.size();
  const bool idle = unsent() == 0;
  std::size_t written = 0;
  if (idle && !tls_ && size > most_bytes_batched) {
    // Nearly always the kernel takes it all, and nothing is copied. An error shows again in write().
    std::array<asio::const_buffer, std::tuple_size_v<Pieces>> buffers;
    std::ranges::transform(pieces, buffers.begin(),
                           [](std::string_view piece) { return asio::buffer(piece); });
    error_code ignored;
    written = socket_.write_some(buffers, ignored);
  }
  if (written == size) return;
  // At once, so that a failure leaves no half of a message in the queue.
  queued_.reserve(queued_.size() + size - written + (tls_ ? Tls::overhead_for(size) : 0));
  for (std::string_view piece : pieces) {
    const std::size_t skipped = std::min(written, piece.size());
    written -= skipped;
    piece.remove_prefix(skipped);
    if (tls_) {
      encrypt(piece);
    } else {
      queued_ += piece;
    }
  }
  if (idle) start_sending();
}

void Connection::send_shared(std::shared_ptr<const std::string> bytes) {
  const bool idle = unsent() == 0;
  shared_ = std::move(bytes);
  rest_of_shared_ = *shared_;
  if (idle) write();
}

void Connection::encrypt(std::string_view text) {
  error_code ignored;
  // The read that is waiting then reports the end of the connection.
  if (!tls_->encrypt(text, queued_)) ignored = socket_.shutdown(Socket::shutdown_both, ignored);
}

void Connection::start_sending() {
  if (queued_.size() > most_bytes_batched) {
    send_queued();
  } else if (!queued_.empty()) {
    in_batch_ = true;
    loop_.core().batch.add_output(shared_from_this());
  }
}

void Connection::send_queued() {
  error_code ignored;  // it shows again in write()
  queued_.erase(0, socket_.write_some(asio::buffer(queued_), ignored));
  if (unsent() > 0) {
    write();
  } else {
    std::string().swap(queued_);  // most connections are quiet most of the time
  }
}

void Connection::send_batched() {
  in_batch_ = false;
  if (closed_) return;
  const std::size_t before = unsent();
  send_queued();
  if (unsent() < before) on_written();
}

void Connection::write() {
  if (sending_.empty() && queued_.empty()) {
    // A stretch at a time, since encrypting or sending it all at once would stall the loop.
    const std::string_view stretch = rest_of_shared_.substr(0, Loop::Core::scratch_size);
    rest_of_shared_.remove_prefix(stretch.size());
    if (tls_) {
      queued_.swap(handed_over_);
      queued_.clear();
      encrypt(stretch);
    } else {
      sending_ = stretch;
    }
  }
  if (sending_.empty()) sending_ = handed_over_ = std::exchange(queued_, {});
  socket_.async_write_some(asio::buffer(sending_),
                           [this, self = shared_from_this()](error_code error, std::size_t size) {
                             if (!closed_) guarded([&] { on_write(error, size); });
                           });
}

void Connection::on_write(error_code error, std::size_t size) {
  if (error) {
    on_write_error();
    return;
  }
  sending_.remove_prefix(size);
  if (unsent() > 0) {
    write();
  } else {
    std::string().swap(handed_over_);
    shared_.reset();
  }
  on_written();
}

void Connection::expire_in(Duration duration) {
  if (closed_) return;
  if (!std::exchange(watched_, true))
    watchdog_.on_expiry(weak_from_this(), [this] { guarded([this] { on_deadline(); }); });
  watchdog_.expire_at(Clock::now() + duration);
}

}  // namespace backstop::net
