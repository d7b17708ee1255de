#pragma once

#include <string>

#include "backstop/core/result.hpp"

namespace backstop {

// A whole file of settings or credentials. An error names the path and the cause.
Result<std::string> read_file(const std::string& path);

}  // namespace backstop
