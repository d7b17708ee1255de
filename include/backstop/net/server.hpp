#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/core/result.hpp"
#include "backstop/net/headers.hpp"
#include "backstop/net/lease.hpp"
#include "backstop/net/loop.hpp"

namespace backstop::net {

struct Request {
  std::string method;
  std::string target;  // path and query
  Headers headers;
  std::string body;  // de-chunked and inflated, with json::padding to spare

  std::string_view path() const { return std::string_view(target).substr(0, target.find('?')); }
  // The value of a query parameter, decoded.
  std::optional<std::string> query(std::string_view name) const;
};

// Why Backstop itself ends a request.
enum class Cut { shutting_down, out_of_memory };
std::string_view describe(Cut reason);  // a sentence for the caller

// The work on a request that is not answered at once.
class Responder {
 public:
  virtual ~Responder() = default;
  virtual void on_hangup() = 0;  // the caller has gone; the exchange must not be used again
  virtual void on_drained() {}   // all that was written has left
  // The request must end now, and may have been interrupted anywhere. The exchange can be used until this
  // returns. If it is still open then, the caller gets a plain 503, or a broken stream.
  virtual void on_cut(Cut /*reason*/) { on_hangup(); }
};

// One request and the way to answer it. It, and its request, must not be used after respond(), end(),
// abort() or a hang-up. `headers` are lines made with append_header; the framing headers are added here.
class Exchange {
 public:
  virtual Loop& loop() = 0;
  virtual Request& request() = 0;
  // Keeps `responder` alive until the exchange is over. It is cut when memory runs out in a timer, task or
  // call whose owner shares its reference count.
  virtual void attach(std::shared_ptr<Responder> responder) = 0;

  // Hands over the charge for the body, which otherwise ends with the exchange.
  virtual Lease take_lease() = 0;

  virtual void respond(int status, std::string_view headers, std::string_view body) = 0;

  virtual void begin(int status, std::string_view headers, std::string_view first = {}) = 0;  // a stream
  virtual void write(std::string_view bytes) = 0;
  virtual void end(std::string_view last = {}) = 0;
  virtual std::size_t backlog() const = 0;  // written, and not yet taken by the caller

  // Closes the connection once the backlog has left, without finishing the reply.
  virtual void abort() = 0;

 protected:
  ~Exchange() = default;
};

struct Response {
  int status = 200;
  std::string headers;
  std::string body;
};

struct ServerLimits {
  std::size_t body = 64 * 1024 * 1024;
  std::size_t headers = 64 * 1024;
  std::size_t connections = 20000;
  std::size_t bytes_in_flight = 1024 * 1024 * 1024;
  Duration slow_client = std::chrono::seconds(60);
  Duration idle_connection = std::chrono::minutes(10);
};

// What one loop does with its requests.
class Service {
 public:
  virtual ~Service() = default;
  virtual void serve(Exchange& exchange) = 0;
  // A health check, which is served even on a connection past the limit.
  virtual bool is_probe(const Request& /*head*/) const { return false; }
  // Sees the head before the body is read, and may turn the request away.
  virtual std::optional<Response> screen(const Request& /*head*/) { return std::nullopt; }
  // The reply to a request that breaks HTTP or a limit. `head` holds what had been read.
  virtual Response refuse(const Request& /*head*/, int status, std::string_view reason) {
    return {status, {}, std::string(reason)};
  }
  virtual ServerLimits limits() const { return {}; }
};

// Accepts connections on the first worker's loop, and gives each to the worker that has fewest. It must be
// destroyed after the loops have stopped and before they are destroyed.
class Listener {
 public:
  struct Worker {
    Loop* loop;
    Service* service;
  };
  static Result<std::unique_ptr<Listener>> open(const std::string& address, std::uint16_t port,
                                                std::vector<Worker> workers);
  virtual ~Listener() = default;

  virtual std::uint16_t port() const = 0;
  // From now on every reply but a stream closes its connection.
  virtual void drain() = 0;
  virtual std::size_t requests_in_flight() const = 0;
};

}  // namespace backstop::net
