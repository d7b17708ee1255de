#include "backstop/cli/check_live.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backstop/gateway/setup.hpp"
#include "cli/private_server.hpp"
#include "cli/probes.hpp"
#include "cli/report.hpp"
#include "cli/source.hpp"

namespace backstop::cli {
namespace {

// Calls the pending probes side by side, and returns when each has its result.
void call_probes(const PrivateServer& server, std::vector<Probe>& probes) {
  net::Loop loop;
  const Time began = Clock::now();
  for (std::size_t index = 0; index < probes.size(); ++index) {
    Probe& probe = probes[index];
    if (probe.status != ProbeStatus::pending) continue;
    net::Outgoing request = probe_request(probe, index);
    request.origin = server.origin;
    net::append_header(request.headers, "content-type", "application/json");
    net::append_header(request.headers, "x-backstop-key", server.key);
    // The server's own timeout comes first, and says more.
    net::fetch(loop, std::move(request), std::chrono::minutes(3), [&](const Result<net::Response>& reply) {
      probe.took = Clock::now() - began;
      record_reply(probe, reply);
      if (std::ranges::count(probes, ProbeStatus::pending, &Probe::status) == 0) loop.stop();
    });
  }
  loop.run();
}

}  // namespace

int check_live(const config::Source& source, const std::vector<std::string>& models) {
  const auto whole = with_text(source);
  const auto settings = whole ? settings_from(*whole) : whole.error();
  if (!settings) return report(settings.error());
  if (const auto setup = gateway::Setup::make(*settings, process_environment, nullptr); !setup)
    return report(setup.error());
  auto probes = plan_probes(*settings, models);
  if (!probes) return report(probes.error());

  const auto count = [&](ProbeStatus status) { return std::ranges::count(*probes, status, &Probe::status); };
  const auto calls = count(ProbeStatus::pending);
  if (calls > 0) {
    config::Settings probing = *settings;
    probing.routes = probe_routes(*probes);
    const auto error = with_private_server(
        *whole, std::move(probing), [&](const PrivateServer& server) { call_probes(server, *probes); });
    if (error) return report(*error);
  }
  if (!probes->empty()) fmt::print("{}", probe_table(*probes));
  std::fflush(stdout);
  if (calls == 0) return report(Error{"no target could be called; name one with --model provider/model"});
  const auto failed = count(ProbeStatus::failed);
  return failed == 0 ? 0 : report(Error{fmt::format("{} of {} targets failed", failed, calls)});
}

}  // namespace backstop::cli
