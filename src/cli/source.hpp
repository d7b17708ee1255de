#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "backstop/config/load.hpp"

// Where each command gets its config.
namespace backstop::cli {

std::optional<std::string> process_environment(std::string_view name);

// A source without text is read from its file, if it names one.
Result<config::Source> with_text(config::Source source);

Result<config::Settings> settings_from(const config::Source& source);

}  // namespace backstop::cli
