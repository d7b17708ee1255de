#pragma once

#include <array>

#include "net/asio.hpp"
#include "net/tls.hpp"

namespace backstop::net {

// A socket, with or without TLS, that always waits for input and queues what it cannot write at once.
// Its pending operations keep it alive.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  explicit Connection(Loop& loop) : loop_(loop), socket_(loop.core().io.get_executor()), watchdog_(loop) {
    ++loop.core().open_connections;
  }
  virtual ~Connection() { --loop_.core().open_connections; }

  Socket& socket() { return socket_; }
  void use_tls(std::unique_ptr<Tls> tls) { tls_ = std::move(tls); }  // once it is established
  bool closed() const { return closed_; }
  void close();

 protected:
  // Removes from `input` what it has used; the rest comes again with the next read.
  virtual void on_input(std::string_view& input) = 0;
  virtual void on_read_error(error_code error) = 0;
  virtual void on_write_error() {}
  virtual void on_written() {}  // some of the backlog has left
  virtual void on_deadline() = 0;
  virtual void on_out_of_memory() = 0;  // in one of the above

  // An allocation that fails in `action` ends only this connection's request.
  template <class Action>
  void guarded(Action action) {
    try {
      action();
    } catch (const std::bad_alloc&) {
      recover();
    }
  }

  Loop& event_loop() { return loop_; }
  void start_reading();  // once connected
  void set_reading(bool wanted);
  void offer_unused();  // gives on_input what it left, without a read
  std::size_t unused() const { return unused_.size(); }

  using Pieces = std::array<std::string_view, 4>;
  void send(const Pieces& pieces);
  // For a body too large to copy. Nothing more may be sent until it has left.
  void send_shared(std::shared_ptr<const std::string> bytes);
  std::size_t unsent() const;
  // As unsent(), but for a few bytes that only wait for the end of the batch.
  std::size_t held_up() const { return in_batch_ && unsent() <= most_bytes_batched ? 0 : unsent(); }

  void expire_in(Duration duration);
  void never_expire() { watchdog_.never_expire(); }

 private:
  static constexpr std::size_t most_bytes_batched = 8 * 1024;  // more costs more to copy than a batch saves

  friend class IoBatch;
  void handle_input();
  void send_batched();
  void read_on();

  void recover();
  void read();
  void receive(std::string_view bytes);
  void take(std::string_view bytes);
  void encrypt(std::string_view text);
  void start_sending();
  void send_queued();
  void write();
  void on_write(error_code error, std::size_t size);

  Loop& loop_;
  Socket socket_;
  std::unique_ptr<Tls> tls_;
  bool closed_ = false;

  error_code read_error_;
  std::string unused_;
  bool reading_ = false;
  bool wants_input_ = true;

  // In the order in which they leave.
  std::string_view sending_;  // part of handed_over_ or of shared_
  std::string queued_;
  std::string_view rest_of_shared_;

  std::string handed_over_;
  std::shared_ptr<const std::string> shared_;
  bool in_batch_ = false;

  Watchdog watchdog_;
  bool watched_ = false;
};

}  // namespace backstop::net
