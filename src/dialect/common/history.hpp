#pragma once

#include "backstop/dialect/conversation.hpp"

namespace backstop::dialect {

// Puts turns whose roles alternate into the form that Conversation describes, and mends what providers refuse
// without losing content: a result without its call, a call without its result, a file of the wrong type.
void mend_history(Conversation& conversation);

void drop_empty_text(std::vector<Block>& blocks);

}  // namespace backstop::dialect
