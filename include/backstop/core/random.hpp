#pragma once

#include <string>

namespace backstop {

// For ids, nonces and jitter; not for secrets.
std::string random_hex(std::size_t digits);
double random_fraction();  // in [0, 1)

}  // namespace backstop
