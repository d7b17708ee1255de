#pragma once

#include <string>
#include <string_view>

#include "backstop/dialect/reply.hpp"

namespace backstop::dialect {

// How the caller's own provider reports a context overflow, with the token counts that `message` gives.
// Agents compact their history on these words, and some size the compaction by the counts.
std::string overflow_words(Id caller, std::string_view message);

}  // namespace backstop::dialect
