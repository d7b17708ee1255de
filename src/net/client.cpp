#include "backstop/net/client.hpp"

#include <fmt/format.h>

#include "backstop/core/text.hpp"
#include "net/connection.hpp"
#include "net/dialer.hpp"
#include "net/http_reader.hpp"

namespace backstop::net {
namespace {

constexpr std::size_t reply_header_limit = 128 * 1024;
constexpr std::size_t most_idle_connections = 1024;
constexpr auto idle_lifetime = std::chrono::seconds(50);  // under the minute that load balancers allow
constexpr auto wait_for_unwanted_end = std::chrono::seconds(1);
// A pooled connection that was dead says so within a round trip; a later failure is the provider's.
constexpr auto dead_on_arrival = std::chrono::seconds(2);

constexpr std::size_t most_bytes_copied = 512 * 1024;

}  // namespace

// A connection to a provider: it carries one call at a time, and waits in its pool between them.
class ClientConnection final : public Connection {
 public:
  ClientConnection(Loop& loop, std::shared_ptr<Pool> pool) : Connection(loop), pool_(std::move(pool)) {}
  ~ClientConnection() override { leave_pool(); }

  static void carry(Call& call, Loop& loop, const std::shared_ptr<Pool>& pool, bool may_reuse) {
    if (may_reuse && !pool->idle.empty()) {
      ClientConnection& connection = *pool->idle.back();
      connection.leave_pool();
      connection.adopt(call);
      connection.resend_until_ = Clock::now() + dead_on_arrival;
      connection.send_request();
    } else {
      const auto connection = std::make_shared<ClientConnection>(loop, pool);
      connection->adopt(call);
      connection->connect();
    }
  }

  void cancel() {
    call_ = nullptr;
    drop();
  }

  void drop() {
    leave_pool();
    close();
    if (const auto dialer = std::exchange(dialer_, {}).lock()) dialer->cancel();
  }

  void release() {
    call_ = nullptr;
    expire_in(wait_for_unwanted_end);
    want_input(true);
  }

  void want_input(bool wanted) {
    if (state_ != State::connecting) set_reading(wanted);
  }

 private:
  enum class State { connecting, busy, idle };

  void adopt(Call& call) {
    call_ = &call;
    call.connection_ = std::static_pointer_cast<ClientConnection>(shared_from_this());
  }

  void connect() {
    expire_in(call_->request_.connect_timeout);
    const auto dialer = std::make_shared<Dialer>(
        event_loop(), pool_,
        [this, self = shared_from_this()](auto result) { guarded([&] { on_dialed(std::move(result)); }); });
    dialer_ = dialer;
    dialer->start();
  }

  void on_dialed(Result<Dialer::Connected, CallError> result) {
    dialer_.reset();
    if (!result) {
      fail(result.error());
    } else if (call_ == nullptr) {
      drop();
    } else {
      socket() = std::move(result->socket);
      use_tls(std::move(result->tls));
      start_reading();
      send_request();
    }
  }

  void send_request() {
    const Outgoing& request = call_->request_;
    state_ = State::busy;
    never_expire();
    await_head();
    std::string head;
    head.reserve(request.target.size() + request.headers.size() + 256);
    head += request.method;
    head.append(" ")
        .append(request.target)
        .append(" HTTP/1.1\r\nHost: ")
        .append(pool_->authority())
        .append("\r\n");
    head += request.headers;
    const auto& large_body = call_->large_body_;
    const std::size_t length =
        large_body ? large_body->size() : request.body.size() + request.loan.bytes.size();
    if (length > 0 || request.method != "GET") {
      head.append("Content-Length: ").append(fmt::format_int(length).c_str()).append("\r\n");
    }
    head += "\r\n";
    const std::string_view body = request.body;
    send({head, body.substr(0, request.loan.place), request.loan.bytes, body.substr(request.loan.place)});
    if (large_body) send_shared(large_body);
  }

  void await_head() {
    const bool bodiless = call_ != nullptr && call_->request_.method == std::string_view("HEAD");
    reader_.reset(bodiless ? HttpReader::Kind::response_without_body : HttpReader::Kind::response, reply_,
                  reply_header_limit);
  }

  void on_input(std::string_view& input) override {
    if (state_ != State::busy) {  // such as a 408 before the provider closes
      drop();
      return;
    }
    resend_until_ = {};
    const auto listener = call_ != nullptr ? call_->listener_.lock() : nullptr;
    const auto listening = [&] { return listener && call_ != nullptr; };
    while (!closed()) {
      const HttpReader::Event event = reader_.next(input);
      const int status = reader_.head().status;
      if (event == HttpReader::Event::need_more) {
        if (!reader_.head().content_length) free_reply_headers();
        if (listening()) listener->on_caught_up();
        return;
      }
      if (event == HttpReader::Event::error) {
        fail({fmt::format("the reply is not valid HTTP ({})", reader_.fault().reason)});
      } else if (status < 200) {
        await_head();
      } else if (event == HttpReader::Event::done) {
        complete(input.empty() && unsent() == 0 && reader_.head().keep_alive);
        return;
      } else if (listening() && event == HttpReader::Event::head) {
        call_->free_request();
        listener->on_head(status, reply_.headers);
      } else if (listening()) {
        listener->on_body(reader_.body());
      }
    }
  }

  // Their room would serve the next reply, but a stream may stay open for long.
  void free_reply_headers() {
    if (reply_.headers.size() > 0) std::exchange(reply_.headers, {});
  }

  void on_read_error(error_code error) override {
    const bool orderly = error == asio::error::eof;
    if (state_ == State::busy && orderly && reader_.ends_at_close()) {
      complete(false);
    } else if (call_ != nullptr && Clock::now() < resend_until_) {
      Call& call = *std::exchange(call_, nullptr);
      close();
      carry(call, event_loop(), pool_, false);
    } else {
      fail({orderly ? "the connection was closed before the reply was complete"
                    : fmt::format("the connection broke: {}", error.message())});
    }
  }

  void on_deadline() override {
    if (call_ == nullptr) {
      drop();
    } else {
      fail({fmt::format("no connection within {}", format_duration(call_->request_.connect_timeout))});
    }
  }

  // The call is over; gives whoever should hear how it ended.
  std::shared_ptr<CallListener> detach() {
    if (call_ == nullptr) return nullptr;
    Call& call = *std::exchange(call_, nullptr);
    call.connection_.reset();
    return call.listener_.lock();
  }

  void complete(bool reusable) {
    if (reusable && pool_->idle.size() < most_idle_connections) {
      state_ = State::idle;
      pool_->idle.push_back(this);
      expire_in(idle_lifetime);
      set_reading(true);
    } else {
      close();
    }
    if (const auto listener = detach()) event_loop().core().run_for(listener, [&] { listener->on_end(); });
  }

  void on_out_of_memory() override {
    if (event_loop().core().cut_request_of(call_ != nullptr ? call_->listener_.lock() : nullptr)) {
      cancel();
    } else {
      fail(out_of_memory_error());
    }
  }

  void fail(CallError error) {
    error.never_sent = state_ == State::connecting;
    if (error.never_sent && !error.local) pool_->start_afresh();
    drop();
    if (const auto listener = detach())
      event_loop().core().run_for(listener, [&] { listener->on_error(error); });
  }

  void leave_pool() {
    if (state_ != State::idle) return;
    state_ = State::busy;
    pool_->idle.erase(std::find(pool_->idle.rbegin(), pool_->idle.rend(), this).base() - 1);
  }

  std::shared_ptr<Pool> pool_;
  std::weak_ptr<Dialer> dialer_;
  Call* call_ = nullptr;
  State state_ = State::connecting;
  Time resend_until_;
  HttpReader reader_;
  Request reply_;
};

void Loop::Core::close_idle_connections() {
  for (const auto& pool : pools) {
    while (!pool->idle.empty()) pool->idle.back()->drop();
  }
}

std::string Origin::authority() const {
  std::string text = contains(host, ":") ? '[' + host + ']' : host;
  return port == (tls ? 443 : 80) ? text : fmt::format("{}:{}", text, port);
}

void Call::start(Loop& loop, Outgoing request, std::weak_ptr<CallListener> listener) {
  cancel();
  request_ = std::move(request);
  if (request_.body.size() > most_bytes_copied && request_.loan.bytes.empty())
    large_body_ = std::make_shared<std::string>(std::exchange(request_.body, {}));
  listener_ = std::move(listener);
  ClientConnection::carry(*this, loop, Pool::of(loop, request_.origin), request_.may_resend);
}

void Call::cancel() {
  if (const auto connection = std::exchange(connection_, nullptr)) connection->cancel();
  free_request();
}

void Call::free_request() {
  std::string().swap(request_.target);
  std::string().swap(request_.headers);
  std::string().swap(request_.body);
  request_.loan = {};
  large_body_.reset();
}

void Call::release() {
  if (const auto connection = std::exchange(connection_, nullptr)) connection->release();
}

void Call::pause() {
  if (connection_) connection_->want_input(false);
}

void Call::resume() {
  if (connection_) connection_->want_input(true);
}

}  // namespace backstop::net
