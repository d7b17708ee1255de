#pragma once

#include <functional>
#include <string>

#include "backstop/config/load.hpp"

namespace backstop::cli {

struct ServeOptions {
  bool log = true;  // JSON lines on standard output
  // Called with the URL once requests are served, on a thread of the server, which it must not block.
  std::function<void(const std::string& url)> on_ready;
};

// Serves until SIGTERM or SIGINT, and gives the exit status. A source without text is read from its file, if
// it names one, and again whenever that changes.
int serve(const config::Source& source, const ServeOptions& options);

// Prints each route's chain, or what is wrong.
int check(const config::Source& source);

// Asks a running server whether it is alive, for a container's health check.
int health(const config::Source& source);

}  // namespace backstop::cli
