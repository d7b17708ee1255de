#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/net/server.hpp"

namespace backstop::simulator {

// A reply as it is to go out.
struct Plan {
  enum class Start { whole, stream, never };
  enum class End { finish, drop, wait };

  Start start = Start::whole;
  End end = End::finish;
  net::Response reply;  // of a stream, the body is what follows the events
  std::shared_ptr<const std::vector<std::string>> events;
  std::size_t event_count = 0;  // more than there are goes round again
  Duration delay{};
  Duration pace{};
};

// How far a reply got.
struct Progress {
  std::string_view state = "open";  // then "answered", "dropped" by the simulator, or "closed" by the caller
  std::size_t events = 0;
};

void play(net::Exchange& exchange, Plan plan, std::shared_ptr<Progress> progress);

}  // namespace backstop::simulator
