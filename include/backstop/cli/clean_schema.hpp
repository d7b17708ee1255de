#pragma once

#include <string_view>

namespace backstop::cli {

// Prints the schema that a provider would get to stdout, and what was changed to stderr. Gives the exit
// status.
int clean_schema(std::string_view profile, std::string_view file_name, std::string_view text, bool as_tool);

}  // namespace backstop::cli
