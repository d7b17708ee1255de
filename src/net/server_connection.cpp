#include "net/server_connection.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>

#include "backstop/core/buffer.hpp"
#include "backstop/core/json.hpp"
#include "backstop/core/text.hpp"

namespace backstop::net {
namespace {

// Closing while the peer still sends resets the connection, and the peer loses the reply.
constexpr auto linger_time = std::chrono::seconds(5);
constexpr Duration patience_past_limit = std::chrono::seconds(2);
constexpr std::size_t negligible_buffer = 8 * 1024;
constexpr std::size_t most_read_ahead = 64 * 1024;
constexpr std::size_t body_stretch = 4096;

}  // namespace

std::string_view describe(Cut reason) {
  return reason == Cut::shutting_down ? "Backstop is shutting down. Send the request again."
                                      : "Backstop is out of memory. Send the request again.";
}

ServerConnection::ServerConnection(Loop& loop, Service& service, std::shared_ptr<ServerLoad> load,
                                   std::size_t worker)
    : Connection(loop), service_(service), load_(std::move(load)), worker_(worker) {
  place_ = loop.core().callers.insert(loop.core().callers.end(), this);
}

ServerConnection::~ServerConnection() {
  release_load();
  if (within_limit_) --load_->connections;
  --load_->connections_by_worker[worker_];
  event_loop().core().callers.erase(place_);
}

void ServerConnection::start(bool on_spare_descriptor) {
  on_spare_descriptor_ = on_spare_descriptor;
  await_request();
  expire_in(claim_place() ? limits_.slow_client : patience_past_limit);
  start_reading();
}

bool ServerConnection::claim_place() {
  if (within_limit_ || on_spare_descriptor_) return within_limit_;
  within_limit_ = ++load_->connections <= limits_.connections;
  if (!within_limit_) --load_->connections;
  return within_limit_;
}

void ServerConnection::await_request() {
  state_ = State::idle;
  limits_ = service_.limits();
  lease_ = Lease({load_, &load_->bytes}, limits_.bytes_in_flight);
  reader_.reset(HttpReader::Kind::request, request_, limits_.headers);
  std::string().swap(request_.body);
  expire_in(limits_.idle_connection);
}

void ServerConnection::on_input(std::string_view& input) {
  while (receiving() && !closed() && advance(input)) {
  }
  if (state_ == State::lingering) {
    input = {};
  } else if (receiving() && peer_finished_) {
    hang_up();
  } else if (!receiving() && input.size() > most_read_ahead) {
    set_reading(false);
    watch_for_reset();
  }
}

bool ServerConnection::advance(std::string_view& input) {
  if (state_ == State::idle && input.empty()) return false;
  switch (reader_.next(input)) {
    case HttpReader::Event::need_more:
      if (state_ != State::body && input.size() > negligible_buffer && !holds_buffer(input.size()))
        return false;
      // A head has one allowance in all; a body has one for each stretch.
      if (state_ == State::idle && !input.empty()) {
        state_ = State::head;
        expire_in(limits_.slow_client);
      } else if (state_ == State::body && request_.body.size() >= stretch_end_) {
        stretch_end_ = request_.body.size() + body_stretch;
        expire_in(limits_.slow_client);
      }
      return false;
    case HttpReader::Event::head:
      on_head();
      break;
    case HttpReader::Event::body:
      on_body(reader_.body());
      break;
    case HttpReader::Event::done:
      state_ = State::serving;
      never_expire();
      service_.serve(*this);
      break;
    case HttpReader::Event::error:
      refuse(reader_.fault().status, reader_.fault().reason);
      break;
  }
  return true;
}

bool ServerConnection::holds_buffer(std::size_t size) {
  buffers_ = lease_.sibling();
  if (const auto full = buffers_.grow(size)) refuse(503, full->message);
  return receiving();
}

void ServerConnection::on_head() {
  state_ = State::body;
  counted_ = true;
  ++load_->requests;
  keep_alive_ = reader_.head().keep_alive;
  if (!claim_place()) {
    keep_alive_ = false;
    if (!service_.is_probe(request_)) {
      refuse(503, on_spare_descriptor_
                      ? "Backstop has too many open files. Send the request again."
                      : fmt::format("There are more connections than the limit of {}.", limits_.connections));
      return;
    }
  }
  if (const auto response = service_.screen(request_)) {
    turn_away(*response);
    return;
  }
  const std::uint64_t length = reader_.head().content_length.value_or(0);
  if (!admits(length)) return;
  announced_ = length;
  stretch_end_ = 0;
  if (reader_.head().http11 && equals_ignoring_case(request_.headers.get("expect"), "100-continue")) {
    send({"HTTP/1.1 100 Continue\r\n\r\n"});
  }
}

void ServerConnection::on_body(std::string_view piece) {
  // A length that is merely claimed gets little room; one that is being honoured gets it all, in one step,
  // so that of many large uploads some finish.
  constexpr std::uint64_t room_on_trust = 256 * 1024;
  std::string& body = request_.body;
  const std::uint64_t size = body.size() + piece.size();
  const bool is_honoured = size > room_on_trust || size >= announced_ / 8;
  const std::uint64_t room = std::max(size, is_honoured ? announced_ : std::min(announced_, room_on_trust));
  if (room > lease_.size()) {
    if (!admits(room)) return;
    if (const auto full = lease_.resize(room)) {
      refuse(503, full->message);
      return;
    }
    make_room(body, room + json::padding);
  }
  body += piece;
}

bool ServerConnection::admits(std::uint64_t body_size) {
  if (body_size > limits_.body) {
    refuse(413, fmt::format("The request body is larger than the limit of {} bytes.", limits_.body));
  } else if (const auto full = lease_.check_room(body_size - lease_.size())) {
    refuse(503, full->message);
  }
  return receiving();
}

Lease ServerConnection::take_lease() {
  // A body that was let in needs room for the copy that goes out, or it would be refused at every retry.
  lease_.allow_past_limit(2 * lease_.size());
  return std::exchange(lease_, lease_.sibling());
}

bool ServerConnection::is_served_by(const std::shared_ptr<void>& owner) const {
  return responder_ && !responder_.owner_before(owner) && !owner.owner_before(responder_);
}

void ServerConnection::cut(Cut reason) {
  if (closed()) return;
  const auto self = shared_from_this();
  keep_alive_ = false;
  try {
    if (const auto responder = std::exchange(responder_, nullptr)) responder->on_cut(reason);
    if (state_ == State::streaming) {
      abort();
    } else if (state_ == State::body || state_ == State::serving) {
      refuse(503, describe(reason));
    } else if (receiving()) {
      hang_up();
    }
  } catch (const std::bad_alloc&) {
    hang_up();
  }
}

void ServerConnection::refuse(int status, std::string_view reason) {
  turn_away(service_.refuse(request_, status, reason));
}

// The rest of the request is unread, so the connection cannot carry another.
void ServerConnection::turn_away(const Response& response) {
  keep_alive_ = false;
  std::string().swap(request_.body);
  respond(response.status, response.headers, response.body);
}

std::string_view ServerConnection::make_head(int status, std::string_view headers,
                                             std::optional<std::size_t> length) {
  const bool http11 = reader_.head().http11;
  // A stream does not announce the drain: after "connection: close", Node's fetch takes a cut for the end.
  if (length ? load_->draining.load() : !http11) keep_alive_ = false;
  head_ = "HTTP/1.1 ";
  head_.append(fmt::format_int(status).c_str()).append(" ").append(reason_phrase(status)).append("\r\n");
  head_ += headers;
  if (!length) {
    if (http11) head_ += "transfer-encoding: chunked\r\n";
  } else if (status != 204) {
    head_.append("content-length: ").append(fmt::format_int(*length).c_str()).append("\r\n");
  }
  if (!keep_alive_) head_ += "connection: close\r\n";
  if (keep_alive_ && !http11) head_ += "connection: keep-alive\r\n";
  head_ += "\r\n";
  return std::string_view(head_).substr(std::exchange(head_begun_, false) ? 1 : 0);
}

void ServerConnection::respond(int status, std::string_view headers, std::string_view body) {
  const bool bodiless = request_.method == std::string_view("HEAD") || status == 204;
  send({make_head(status, headers, body.size()), bodiless ? std::string_view() : body});
  finish();
}

void ServerConnection::begin(int status, std::string_view headers, std::string_view first) {
  state_ = State::streaming;
  send_chunk(make_head(status, headers, std::nullopt), first, false);
  std::string().swap(head_);  // a stream may stay open for long
}

void ServerConnection::end(std::string_view last) {
  send_chunk({}, last, true);
  finish();
}

void ServerConnection::abort() {
  keep_alive_ = false;
  finish();
}

void ServerConnection::send_chunk(std::string_view head, std::string_view bytes, bool last) {
  const bool was_flowing = unsent() == 0;
  if (!reader_.head().http11) {
    send({head, bytes});
  } else if (!bytes.empty()) {
    std::array<char, 20> size{};
    const char* size_end = fmt::format_to(size.data(), FMT_COMPILE("{:x}\r\n"), bytes.size());
    send({head, {size.data(), size_end}, bytes, last ? "\r\n0\r\n\r\n" : "\r\n"});
  } else if (last || !head.empty()) {
    send({head, last ? "0\r\n\r\n" : ""});
  }
  if (was_flowing && unsent() > 0) expire_in(limits_.slow_client);
}

void ServerConnection::finish() {
  responder_.reset();
  state_ = State::flushing;
  if (unsent() == 0) {
    after_flush();
  } else {
    if (unsent() > negligible_buffer) lease_.overdraw(unsent());
    expire_in(limits_.slow_client);
  }
}

void ServerConnection::after_flush() {
  release_load();
  if (peer_finished_ && (!keep_alive_ || unused() == 0)) {
    close();
    return;
  }
  if (!keep_alive_) {
    state_ = State::lingering;
    error_code ignored;
    ignored = socket().shutdown(Socket::shutdown_send, ignored);
    expire_in(within_limit_ ? Duration(linger_time) : patience_past_limit);
    set_reading(true);
    return;
  }
  await_request();
  if (unused() == 0) return;
  // A pipelined request waits its turn, so that no responder is re-entered.
  asio::post(socket().get_executor(), [this, self = shared_from_this()] {
    if (closed()) return;
    guarded([this] { offer_unused(); });
    if (unused() <= most_read_ahead || receiving()) set_reading(true);
  });
}

void ServerConnection::on_written() {
  if (receiving()) return;
  if (unsent() > 0) {
    expire_in(limits_.slow_client);
    return;
  }
  never_expire();
  if (state_ == State::flushing) {
    after_flush();
  } else if (const auto responder = responder_) {
    responder->on_drained();
  }
}

void ServerConnection::on_read_error(error_code error) {
  peer_finished_ = true;
  if (error != asio::error::eof || state_ == State::lingering || (receiving() && unused() == 0)) {
    hang_up();
  } else if (receiving()) {
    offer_unused();
    if (!closed()) probe_peer();
  } else {
    probe_peer();
  }
}

// A caller that has hung up and one that has only closed its sending side look the same, until a byte is
// sent: the first answers it with a reset. So the next byte of the reply, known in advance, goes out early.
void ServerConnection::probe_peer() {
  if (state_ == State::serving) {
    head_begun_ = true;
    send({"H"});
  } else if (state_ == State::streaming && reader_.head().http11) {
    send({"0"});  // a leading zero of the next chunk's size
  }
  watch_for_reset();
}

void ServerConnection::watch_for_reset() {
  if (std::exchange(watching_for_reset_, true)) return;
  socket().async_wait(Socket::wait_error, [this, self = shared_from_this()](error_code) { hang_up(); });
}

void ServerConnection::on_deadline() {
  if (state_ == State::head || state_ == State::body) {
    refuse(408, fmt::format("The request did not arrive within the limit of {}.",
                            format_duration(limits_.slow_client)));
  } else {
    hang_up();
  }
}

void ServerConnection::on_out_of_memory() {
  if (state_ == State::flushing || state_ == State::lingering) {
    hang_up();
  } else {
    cut(Cut::out_of_memory);
  }
}

void ServerConnection::hang_up() {
  close();
  release_load();
  if (const auto responder = std::exchange(responder_, nullptr)) responder->on_hangup();
}

void ServerConnection::release_load() {
  if (std::exchange(counted_, false)) --load_->requests;
  lease_.shrink(lease_.size());
  buffers_ = {};
}

}  // namespace backstop::net
