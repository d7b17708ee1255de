#pragma once

#include <memory>

#include "backstop/net/client.hpp"

namespace backstop::net {

// A connection for a thread that has nothing else to do. Each step gives up after the timeout.
class BlockingSocket {
 public:
  struct Failure {
    std::string message;
    bool of_tls = false;  // the peer answered, and cannot be trusted or understood
  };

  // The origin's proxy is not used.
  static Result<std::unique_ptr<BlockingSocket>, Failure> connect(const Origin& origin, Duration timeout);
  ~BlockingSocket();

  std::optional<Failure> send(std::string_view bytes);
  std::optional<Failure> receive(std::string& bytes);  // appends what comes next, which may be nothing

 private:
  BlockingSocket();
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace backstop::net
