#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "backstop/core/buffer.hpp"
#include "backstop/core/result.hpp"
#include "backstop/net/headers.hpp"
#include "backstop/net/loop.hpp"
#include "backstop/net/server.hpp"

namespace backstop::net {

// Where connections go. Those to equal origins share a pool.
struct Origin {
  bool tls = false;
  std::string host;  // a name or an address, without brackets
  std::uint16_t port = 0;
  std::string ca_file;         // trusted besides the system's authorities
  std::size_t ca_version = 0;  // changes with the file's contents, which are then read again

  struct Proxy {
    std::string host;
    std::uint16_t port = 0;
    std::string authorization;  // the value of Proxy-Authorization, or empty
    bool operator==(const Proxy&) const = default;
  };
  std::optional<Proxy> proxy;  // an HTTP proxy to tunnel through

  std::string authority() const;  // the value of the Host header
  bool operator==(const Origin&) const = default;
};

struct Outgoing {
  std::shared_ptr<const Origin> origin;
  std::string method = "POST";
  std::string target;
  std::string headers;  // lines made with append_header; Host and Content-Length are added here
  std::string body;
  Loan loan;  // of `body`; its bytes must outlive the call
  Duration connect_timeout = std::chrono::seconds(5);
  // A request that meets a dead pooled connection is sent again on a new one. One that must not arrive twice
  // takes a new connection from the start.
  bool may_resend = true;
};

struct CallError {
  std::string message;
  bool never_sent = false;
  bool local = false;  // Backstop lacks descriptors or memory: no fault of the provider's
};

// Hears one reply: the head, the body in pieces (de-chunked and inflated), then on_end or on_error.
class CallListener {
 public:
  virtual ~CallListener() = default;
  virtual void on_head(int status, const Headers& headers) = 0;
  virtual void on_body(std::string_view bytes) = 0;
  // All that one read brought has been handed over, and more is to come.
  virtual void on_caught_up() {}
  virtual void on_end() = 0;
  virtual void on_error(const CallError& error) = 0;
};

class ClientConnection;

// A request in flight. It has no time limit but the one on connecting, and follows no redirect.
class Call {
 public:
  Call() = default;
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { cancel(); }

  void start(Loop& loop, Outgoing request, std::weak_ptr<CallListener> listener);
  void cancel();   // closes the connection; the listener hears no more
  void release();  // the rest of the reply does not matter: the connection is kept if it ends soon
  void pause();    // stops reading, which slows the sender
  void resume();

 private:
  friend class ClientConnection;
  void free_request();

  Outgoing request_;
  std::shared_ptr<const std::string>
      large_body_;  // in place of the request's, shared with the socket's queue
  std::weak_ptr<CallListener> listener_;
  std::shared_ptr<ClientConnection> connection_;
};

// One small exchange, whole. `done` runs on the loop; the headers of its Response are lower-case lines.
void fetch(Loop& loop, Outgoing request, Duration timeout, std::function<void(Result<Response>)> done);

}  // namespace backstop::net
