#pragma once

#include <string>

namespace backstop {

// As reserve(), for a body that may be huge and is about to be filled.
void make_room(std::string& buffer, std::size_t capacity);

}  // namespace backstop
