#pragma once

#include <functional>

#include "backstop/config/load.hpp"
#include "backstop/observe/observer.hpp"

namespace backstop::server {

struct Options {
  // Gives the configuration as it is now. It is asked at the start, on SIGHUP and, if it names a file, every
  // second.
  std::function<Result<config::Source>()> read_source;
  config::Environment environment;
  // Changes the settings once they are loaded, for a command that runs a server of its own.
  std::function<void(config::Settings&)> adjust;
  int log_fd = -1;
  // Called with the URL once requests are served, on the first loop's thread, which it must not block.
  std::function<void(const std::string& url)> on_ready;
};

// Serves until SIGTERM or SIGINT, then lets the requests in flight finish. An error says why it could not
// start.
std::optional<Error> run(const Options& options);

std::string url_of(const config::Address& address);

}  // namespace backstop::server
