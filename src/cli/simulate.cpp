#include "backstop/cli/simulate.hpp"

#include <fmt/format.h>

#include <csignal>
#include <cstdio>

#include "backstop/core/text.hpp"
#include "backstop/simulator/simulator.hpp"
#include "cli/report.hpp"

namespace backstop::cli {

int simulate(std::string_view listen) {
  const std::size_t colon = listen.rfind(':');
  const auto port = parse_integer(listen.substr(colon + 1));
  if (colon == std::string_view::npos || !port || *port < 0 || *port > 65535) {
    return report({"--listen: expected an IP address and a port, such as 127.0.0.1:8081"});
  }
  const std::string_view host = listen.substr(0, colon);
  const std::string address(host.starts_with('[') ? host.substr(1, host.size() - 2) : host);

  net::Loop loop;
  simulator::Simulator provider;
  const auto listener = net::Listener::open(address, static_cast<std::uint16_t>(*port), {{&loop, &provider}});
  if (!listener) return report(listener.error());
  loop.on_signals({SIGINT, SIGTERM}, [&loop](int) { loop.stop(); });
  fmt::print("{{\"event\":\"listening\",\"message\":\"http://{}:{}\"}}\n", host, (*listener)->port());
  std::fflush(stdout);
  loop.run();
  return 0;
}

}  // namespace backstop::cli
