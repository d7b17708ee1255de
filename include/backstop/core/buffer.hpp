#pragma once

#include <string>
#include <string_view>

namespace backstop {

// A long stretch of a text that was not copied into it, but belongs at `place`.
struct Loan {
  std::size_t place = 0;
  std::string_view bytes;
};

// As reserve(), for a body that may be huge and is about to be filled.
void make_room(std::string& buffer, std::size_t capacity);

}  // namespace backstop
