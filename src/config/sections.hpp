#pragma once

#include <string>
#include <vector>

#include "backstop/config/load.hpp"
#include "values.hpp"

// The readers of the file's larger parts.
namespace backstop::config {

inline const Names nonce_names{"start", "end", "none"};
inline const Names when_names{"structured", "always", "never"};
inline const Names reaction_names{"retry", "next", "fail", "deliver"};

// The policy keys, each of which changes only its own part of `policy`.
Fields policy_fields(Policy& policy);

// Needs the providers and defaults of `settings`.
std::vector<Route> read_routes(const Node& map, const Settings& settings);

// Needs the address on which Backstop listens.
Provider read_provider(const Node& node, const Address& listen, const Source& source,
                       const Environment& environment);
std::vector<Provider> providers_from(const Environment& environment);

Address read_address(const Node& node);
std::string format_address(const Address& address);
std::vector<Client> read_clients(const Node& node, const std::vector<Route>& routes);

}  // namespace backstop::config
