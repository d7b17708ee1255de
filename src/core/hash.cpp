#include "backstop/core/hash.hpp"

#include <xxhash.h>

namespace backstop {

std::size_t hash_of(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

}  // namespace backstop
