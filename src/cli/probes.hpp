#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backstop/config/settings.hpp"
#include "backstop/net/client.hpp"

// What `check --live` calls, and what it makes of the replies. Nothing here does I/O.
namespace backstop::cli {

enum class ProbeStatus { pending, ok, failed, skipped };

struct Probe {
  std::string name;  // provider/model
  std::vector<std::string> routes;
  config::Target target;
  ProbeStatus status = ProbeStatus::pending;
  std::string note;
  Duration took{};
};

// One for each target, and for each set of `params` and `extra_body` that it is called with. An error names
// one of `models` that leads to no target.
Result<std::vector<Probe>> plan_probes(const config::Settings& settings,
                                       const std::vector<std::string>& models);

// A route for each probe, which tries its target once.
std::vector<config::Route> probe_routes(const std::vector<Probe>& probes);

// The path and body of the call for the probe at `index`.
net::Outgoing probe_request(const Probe& probe, std::size_t index);
void record_reply(Probe& probe, const Result<net::Response>& reply);

std::string probe_table(const std::vector<Probe>& probes);

}  // namespace backstop::cli
