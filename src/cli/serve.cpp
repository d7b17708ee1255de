#include "backstop/cli/serve.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "backstop/gateway/setup.hpp"
#include "backstop/server/server.hpp"
#include "cli/report.hpp"
#include "cli/source.hpp"

namespace backstop::cli {

int serve(const config::Source& source, const ServeOptions& options) {
  const auto error = server::run({.read_source = [&] { return with_text(source); },
                                  .environment = process_environment,
                                  .log_fd = options.log ? STDOUT_FILENO : -1,
                                  .on_ready = options.on_ready});
  return error ? report(*error) : 0;
}

int check(const config::Source& source) {
  auto settings = settings_from(source);
  if (!settings) return report(settings.error());
  const auto setup = gateway::Setup::make(std::move(*settings), process_environment, nullptr);
  if (!setup) return report(setup.error());
  fmt::print("{}", config::describe((*setup)->settings));
  return 0;
}

int health(const config::Source& source) {
  const auto whole = with_text(source);
  const auto address = whole ? config::listen_address(*whole, process_environment) : whole.error();
  if (!address) return report(address.error());
  net::Origin origin{.host = address->host, .port = address->port};
  if (origin.host == "0.0.0.0") origin.host = "127.0.0.1";
  if (origin.host == "::") origin.host = "::1";

  net::Loop loop;
  int status = 0;
  net::fetch(loop, {.origin = std::make_shared<net::Origin>(origin), .method = "GET", .target = "/healthz"},
             std::chrono::seconds(3), [&](Result<net::Response> response) {
               if (!response || response->status != 200) {
                 status = report(Error{fmt::format(
                     "{} is not healthy: {}", origin.authority(),
                     response ? fmt::format("HTTP {}", response->status) : response.error().message)});
               }
               loop.stop();
             });
  loop.run();
  return status;
}

}  // namespace backstop::cli
