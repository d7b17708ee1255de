#pragma once

#include <string>
#include <vector>

#include "backstop/config/load.hpp"

namespace backstop::cli {

// Makes one small call to each target through a server of its own, and prints a table of what works. The
// exit status is 0 if all do. `models` are further names that callers ask for: they fill in each * of a
// chain, or are provider/model.
int check_live(const config::Source& source, const std::vector<std::string>& models);

}  // namespace backstop::cli
