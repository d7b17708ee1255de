#pragma once

#include <string>

#include "backstop/schema/schema.hpp"

namespace backstop::schema {

// The first documented rule of its provider that a cleaned schema breaks; empty if none. Written from the
// providers' documentation, and sharing no code or table with the cleaner.
std::string broken_provider_rule(const Cleaned& cleaned, Profile profile, Use use);

}  // namespace backstop::schema
