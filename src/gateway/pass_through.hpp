#pragma once

#include "gateway/job.hpp"

namespace backstop::gateway {

// Sends a request for any other endpoint of a dialect (files, caches, stored responses) to that dialect's
// provider, once, and relays the reply as it comes.
void pass_through(const Context& context, net::Exchange& exchange, Caller caller);

}  // namespace backstop::gateway
