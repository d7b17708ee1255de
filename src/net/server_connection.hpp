#pragma once

#include <atomic>
#include <deque>

#include "backstop/net/server.hpp"
#include "net/connection.hpp"
#include "net/http_reader.hpp"

namespace backstop::net {

// What all of a listener's connections add up to.
struct ServerLoad {
  std::atomic<std::size_t> connections = 0;  // within the limit
  std::deque<std::atomic<std::size_t>> connections_by_worker;
  std::atomic<std::size_t> requests = 0;
  Lease::Total bytes = 0;
  std::atomic<bool> draining = false;
};

// A caller's connection: one request at a time, in the order they came.
class ServerConnection final : public Connection, public Exchange {
 public:
  ServerConnection(Loop& loop, Service& service, std::shared_ptr<ServerLoad> load, std::size_t worker);
  ~ServerConnection() override;
  // A connection on one of the last descriptors gets only a refusal or a health check.
  void start(bool on_spare_descriptor);
  bool is_served_by(const std::shared_ptr<void>& owner) const;
  void cut(Cut reason);

  Loop& loop() override { return event_loop(); }
  Request& request() override { return request_; }
  void attach(std::shared_ptr<Responder> responder) override { responder_ = std::move(responder); }
  Lease take_lease() override;
  void respond(int status, std::string_view headers, std::string_view body) override;
  void begin(int status, std::string_view headers, std::string_view first) override;
  void write(std::string_view bytes) override { send_chunk({}, bytes, false); }
  void end(std::string_view last) override;
  std::size_t backlog() const override { return held_up(); }
  void abort() override;

 private:
  enum class State { idle, head, body, serving, streaming, flushing, lingering };

  void on_input(std::string_view& input) override;
  void on_read_error(error_code error) override;
  void on_write_error() override { hang_up(); }
  void on_written() override;
  void on_deadline() override;
  void on_out_of_memory() override;

  bool receiving() const { return state_ <= State::body; }
  bool claim_place();
  void await_request();
  bool advance(std::string_view& input);
  bool holds_buffer(std::size_t size);
  void on_head();
  void on_body(std::string_view piece);
  bool admits(std::uint64_t body_size);
  void refuse(int status, std::string_view reason);
  void turn_away(const Response& response);

  std::string_view make_head(int status, std::string_view headers, std::optional<std::size_t> length);
  void send_chunk(std::string_view head, std::string_view bytes, bool last);
  void finish();
  void after_flush();
  void probe_peer();
  void watch_for_reset();
  void hang_up();
  void release_load();

  Service& service_;
  std::shared_ptr<ServerLoad> load_;
  std::list<ServerConnection*>::iterator place_;  // among the loop's callers
  ServerLimits limits_;
  std::size_t worker_;
  bool on_spare_descriptor_ = false;
  bool within_limit_ = false;

  HttpReader reader_;
  Request request_;
  std::shared_ptr<Responder> responder_;
  std::string head_;
  State state_ = State::idle;
  bool counted_ = false;
  std::uint64_t announced_ = 0;  // by Content-Length
  Lease lease_;                  // for the body, and then for a reply that the caller is slow to take
  Lease buffers_;                // for a long head
  std::size_t stretch_end_ = 0;  // the size of body that earns more time
  bool keep_alive_ = true;
  bool peer_finished_ = false;  // it will send no more
  bool head_begun_ = false;     // probe_peer() has sent the head's first byte
  bool watching_for_reset_ = false;
};

}  // namespace backstop::net
