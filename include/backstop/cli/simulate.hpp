#pragma once

#include <string_view>

namespace backstop::cli {

// Runs the faulty provider at HOST:PORT until SIGTERM or SIGINT, and gives the exit status.
int simulate(std::string_view listen);

}  // namespace backstop::cli
