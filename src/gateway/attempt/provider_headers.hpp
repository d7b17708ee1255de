#pragma once

#include <string>

#include "backstop/net/headers.hpp"
#include "backstop/state/rate_controller.hpp"

namespace backstop::gateway {

// How long a provider asks to be left alone, and which of its rate limits has run out.
state::RateLimitSignal rate_limit_signal_in(const net::Headers& headers);

// The lines worth handing on to a caller: the provider's request id and what is left of its rate limits.
std::string informative_lines(const net::Headers& headers);

}  // namespace backstop::gateway
