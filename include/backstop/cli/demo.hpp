#pragma once

#include <optional>
#include <string>

namespace backstop::cli {

// Runs the proxy in front of the faulty provider, shows each fault being cured, and serves until SIGTERM or
// SIGINT. Gives the exit status.
int demo(std::optional<std::string> listen);

}  // namespace backstop::cli
