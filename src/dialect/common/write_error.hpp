#pragma once

#include <string>

#include "backstop/dialect/dialect.hpp"

// An error in the form of each dialect that callers speak.
namespace backstop::dialect {

// The whole JSON body. `caller` is any dialect but Bedrock.
std::string error_body(Id caller, const ErrorReply& error);

}  // namespace backstop::dialect
