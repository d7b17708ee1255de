#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "backstop/config/load.hpp"
#include "backstop/net/client.hpp"

namespace backstop::provider {

// A URL, as connections need it.
struct Location {
  std::shared_ptr<const net::Origin> origin;
  std::string target;  // path and query; may be empty
};

enum class Reach { as_configured, direct };

// Applies the provider's CA file and proxy, or else HTTPS_PROXY and NO_PROXY.
Result<Location> locate(std::string_view url, const config::Provider& settings,
                        const config::Environment& environment, Reach reach = Reach::as_configured);

// Whether a NO_PROXY list names this host: by itself, by a parent domain or by an address range.
bool is_exempt(std::string_view no_proxy, const std::string& host, std::uint16_t port);

}  // namespace backstop::provider
