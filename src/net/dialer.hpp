#pragma once

#include <functional>

#include "net/wire.hpp"

namespace backstop::net {

// Takes a wire from nothing to connected: DNS, TCP, a proxy's tunnel, TLS. `done` gets what went wrong, if
// anything did; it is not called once the wire has been closed.
void dial(std::shared_ptr<Wire> wire, Pool& pool, std::function<void(std::optional<Error>)> done);

}  // namespace backstop::net
