#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "backstop/config/load.hpp"
#include "backstop/net/client.hpp"

namespace backstop::cli {

struct PrivateServer {
  std::shared_ptr<const net::Origin> origin;
  std::string key;  // for the header x-backstop-key
};

// Serves the providers, routes and prices of `settings` on a free loopback port while `use` runs on another
// thread. It has no store, limits, budgets, capture or traces, so it leaves a running server's alone.
std::optional<Error> with_private_server(const config::Source& source, config::Settings settings,
                                         const std::function<void(const PrivateServer&)>& use);

}  // namespace backstop::cli
