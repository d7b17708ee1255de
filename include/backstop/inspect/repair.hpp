#pragma once

#include "backstop/inspect/inspect.hpp"

namespace backstop::inspect {

// All that the model wrote for the caller, calls included, as text.
std::string output_of(const dialect::Reply& reply);

// The two turns that show a model its bad output and say what is wrong with it. `error_body` is the
// provider's, where it reported the output as an error.
dialect::Changes::Repair repair_turn(const dialect::Reply& reply, const Finding& finding,
                                     std::string_view error_body = {});

}  // namespace backstop::inspect
