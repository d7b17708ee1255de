#pragma once

#include <boost/system/result.hpp>
#include <string>

namespace backstop {

struct ErrorText {
  std::string message;
};

// Why something could not be done, in a sentence fit to show a user: Error{"why"}. With a base it cannot be
// made from a string in parentheses, which would leave Result<std::string> unable to take a value.
struct Error : ErrorText {};

// Read with `if (!result) result.error()`, `*result` and `result->`.
template <class T, class E = Error>
using Result = boost::system::result<T, E>;

}  // namespace backstop
