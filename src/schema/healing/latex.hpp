#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace backstop::schema {

// A model that writes \frac or \theta with one backslash has written JSON for a control character. This gives
// `json` with such backslashes doubled, and those of commands that are no JSON escape, such as \alpha.
// Nothing if there are none.
std::optional<std::string> with_latex_escaped(std::string_view json);

}  // namespace backstop::schema
