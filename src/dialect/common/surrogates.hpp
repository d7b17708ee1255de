#pragma once

#include <string>

namespace backstop::dialect {

// JavaScript writes half a surrogate pair where a string was cut inside an emoji, and many providers refuse
// that. Replaces each such escape in a JSON text with U+FFFD, and says whether there was one.
bool replace_lone_surrogates(std::string& json);

}  // namespace backstop::dialect
