#pragma once

#include <string>
#include <vector>

#include "backstop/dialect/conversation.hpp"

namespace backstop::dialect {

// The stop sequences in force that `target` is not sent.
std::vector<std::string> unsent_stops(const RequestView& request, const Changes& changes, Id target);

}  // namespace backstop::dialect
