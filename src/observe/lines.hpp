#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "backstop/observe/record.hpp"

// The JSON lines of the log and of the capture file. Each ends in a newline.
namespace backstop::observe {

using WallTime = std::chrono::system_clock::time_point;

// Cuts what a caller can make long, and repairs what need not be UTF-8, such as a model named in a URL.
void tidy(RequestRecord& request);

// Valid until this thread calls it again.
std::string_view request_line(const RequestRecord& request, WallTime now);
// With the request itself, if the record has a copy and this is its first attempt that failed.
std::string capture_line(const RequestRecord& request, std::size_t attempt_index, WallTime now);

std::string tidy_id(std::string_view id);  // as tidy() leaves a caller's id
std::span<const std::string> shown_paths(const AttemptRecord& attempt);

}  // namespace backstop::observe
