#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backstop/net/server.hpp"
#include "simulator/api.hpp"

namespace backstop::simulator {

// One dialect's replies for benchmarks. They are written once, and the request's body is not parsed.
class Canned {
 public:
  explicit Canned(const Api& api);

  // False if the request does not ask for one.
  bool serve(net::Exchange& exchange) const;

 private:
  struct Stream {
    std::shared_ptr<const std::vector<std::string>> events;
    std::string ending;
    void play(net::Exchange& exchange, std::size_t count, Duration pace) const;
  };

  const Api& api_;
  std::string plain_;
  std::string ticket_;
  Stream ticket_stream_;
  Stream prose_stream_;
};

}  // namespace backstop::simulator
