#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/core/result.hpp"
#include "backstop/observe/record.hpp"

namespace backstop::observe {

// The lines of version 1 name no version, and never hold a request.
inline constexpr int capture_format_version = 2;

// What the capture files hold of one request.
struct Captured {
  std::string route;
  std::vector<std::string> attempts;  // the lines of those that failed, in order
  std::optional<RequestCopy> request;
};

// Searches `file` and the older files into which it was rotated. An error says why there is nothing.
Result<Captured> find_captured(const std::string& file, std::string_view id);

}  // namespace backstop::observe
