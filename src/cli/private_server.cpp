#include "cli/private_server.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <random>
#include <thread>

#include "backstop/config/url.hpp"
#include "backstop/server/server.hpp"
#include "cli/source.hpp"

namespace backstop::cli {
namespace {

// The server spends the user's credit, so other users of the machine must not be able to call it.
std::string unguessable_key() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

}  // namespace

std::optional<Error> with_private_server(const config::Source& source, config::Settings settings,
                                         const std::function<void(const PrivateServer&)>& use) {
  const std::string key = unguessable_key();
  const config::Settings own{.listen = {.port = 0},
                             .threads = 1,
                             .providers = std::move(settings.providers),
                             .defaults = std::move(settings.defaults),
                             .routes = std::move(settings.routes),
                             .clients = {{.name = "command", .key = key}},
                             .limits = settings.limits,
                             .prices = std::move(settings.prices),
                             .prices_file = std::move(settings.prices_file)};
  std::jthread caller;
  const auto begin_use = [&](const std::string& url) {
    caller = std::jthread([&, address = *config::parse_url(url)] {
      use({std::make_shared<net::Origin>(net::Origin{.host = address.host, .port = address.port}), key});
      kill(getpid(), SIGTERM);  // the one way to stop a server
    });
  };
  return server::run({.read_source = [whole = with_text(source)] { return Result<config::Source>(whole); },
                      .environment = process_environment,
                      .adjust = [&](config::Settings& loaded) { loaded = own; },
                      .on_ready = begin_use});
}

}  // namespace backstop::cli
