#pragma once

#include <cstddef>
#include <string_view>

namespace backstop::inspect {

// The measure of loops that do not repeat exactly: for how long a text has said next to nothing new.
//
// A character is old if it ends a stretch of 16 bytes that the text has had twice before. Numbers are read as
// the step from the last number in the same setting, so a counter is old and a column of data is new.
struct Staleness {
  std::size_t bytes = 0;  // at the end of the text, in which fewer than one character in 12 is new
  // Characters of `opening` that the text does not keep coming back to. Rows that were asked for begin after
  // a line or so, whereas a model gets stuck on its way somewhere else.
  std::size_t other_opening = 0;
};

// `opening` is how the output began, and `text` its end. They may overlap.
Staleness measure_staleness(std::string_view opening, std::string_view text);

}  // namespace backstop::inspect
