#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "backstop/observe/observer.hpp"

// The JSON lines of the log and of the capture file. Each ends in a newline.
namespace backstop::observe {

using WallTime = std::chrono::system_clock::time_point;

// Cuts what a caller can make long, and repairs what need not be UTF-8, such as a model named in a URL.
void tidy(RequestRecord& request);

// Valid until this thread calls it again.
std::string_view request_line(const RequestRecord& request, WallTime now);
std::string event_line(Observer::Level level, std::string_view name, std::string_view message);
std::string capture_line(const RequestRecord& request, std::size_t attempt_index, WallTime now);

}  // namespace backstop::observe
