#pragma once

#include <string>
#include <vector>

#include "backstop/config/load.hpp"

namespace backstop::cli {

struct ReplayOptions {
  std::string id;
  std::string to;                    // a route or provider/model; empty for the request's own
  std::string file;                  // empty for the config's capture file
  std::vector<std::string> headers;  // each "name: value"
};

// Prints the captured attempts of a request, sends it again, and prints the new attempts and the reply.
// Gives 0 if the request now succeeds.
int replay(const config::Source& source, const ReplayOptions& options);

}  // namespace backstop::cli
