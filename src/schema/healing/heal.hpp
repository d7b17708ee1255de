#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace backstop::schema {

// The JSON value that plainly is the answer in `output` (all of it, fenced, or on lines of its own), with its
// syntax spelled right. Nothing if there is none, if it is cut off, or if there are several.
std::optional<std::string> heal(std::string_view output);

}  // namespace backstop::schema
