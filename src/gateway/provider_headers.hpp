#pragma once

#include <optional>
#include <string>

#include "backstop/core/time.hpp"
#include "backstop/net/headers.hpp"

namespace backstop::gateway {

// How long a provider asks to be left alone.
std::optional<Duration> retry_after_in(const net::Headers& headers);

// The lines worth handing on to a caller: the provider's request id and what is left of its rate limits.
std::string informative_lines(const net::Headers& headers);

}  // namespace backstop::gateway
