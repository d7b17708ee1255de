#pragma once

#include <boost/system/result.hpp>
#include <string>

namespace backstop {

// Why something could not be done, in a sentence fit to show a user.
struct Error {
  std::string message;
};

// Read with `if (!result) result.error()`, `*result` and `result->`.
template <class T, class E = Error>
using Result = boost::system::result<T, E>;

}  // namespace backstop
