#pragma once

#include <cstddef>
#include <string_view>

namespace backstop {

// For schemas and bodies, on which it is several times as fast as std::hash.
std::size_t hash_of(std::string_view text);

}  // namespace backstop
