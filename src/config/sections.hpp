#pragma once

#include <string>
#include <vector>

#include "backstop/config/load.hpp"
#include "files.hpp"
#include "values.hpp"

// The readers of the file's larger parts.
namespace backstop::config {

inline const Names nonce_names{"start", "end", "none"};
inline const Names when_names{"structured", "always", "never"};
inline const Names reaction_names{"retry", "next", "fail", "deliver"};
inline const Names builtin_tools_names{"skip", "drop"};
inline const Names merge_rule_names{"first", "join", "sum", "concat"};
inline const Names period_names{"hour", "day", "month"};
inline const Names outage_names{"allow", "refuse"};

// The policy keys, each of which changes only its own part of `policy`.
Fields policy_fields(Policy& policy);
void read_params(const Node& node, Policy& policy);
void read_extra_body(const Node& node, Policy& policy);

std::optional<Split> read_split(const Node& node);

// Needs the providers and defaults of `settings`.
std::vector<Route> read_routes(const Node& map, const Settings& settings);

// Needs the address on which Backstop listens.
Provider read_provider(const Node& node, const Address& listen, const Environment& environment, Files& files);
std::vector<Provider> providers_from(const Environment& environment);

Address read_address(const Node& node);
std::string format_address(const Address& address);
// Needs the routes and the store of `settings`.
std::vector<Client> read_clients(const Node& node, const Settings& settings, const Files& files);

Fields rate_limit_fields(RateLimits& limits);
Store read_store(const Node& node, Files& files);
std::optional<Budget> read_budget(const Node& node, const Store& store, const Files& files);

std::vector<Price> read_prices(const Node& map, const std::vector<Provider>& providers);
// `node` is null where the config says nothing, and OpenTelemetry's variables alone decide.
Otel read_otel(const Node* node, const Environment& environment, Files& files);
Capture read_capture(const Node& node, const Files& files);

}  // namespace backstop::config
