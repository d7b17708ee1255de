#pragma once

#include <fmt/core.h>

#include "backstop/core/result.hpp"

namespace backstop::cli {

// Prints the error and gives the exit status for it.
inline int report(const Error& error) {
  fmt::print(stderr, "backstop: {}\n", error.message);
  return 1;
}

}  // namespace backstop::cli
