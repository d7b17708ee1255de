#pragma once

#include <optional>
#include <string>
#include <vector>

#include "observe/books.hpp"

// /metrics and /stats. They are written from a Report, which holds only what its viewer may know.
namespace backstop::observe {

// What all clients' traffic goes into.
struct ProcessFigures {
  std::size_t requests_in_flight = 0;
  std::uint64_t log_lines_dropped = 0;
  std::uint64_t capture_lines_dropped = 0;
  std::uint64_t spans_exported = 0;
  std::uint64_t spans_dropped = 0;
  ByName<TargetHealth> targets;  // of Report::targets alone: callers can choose other names without bound
};

struct Report {
  Duration uptime{};
  std::string_view only_client;
  ByName<Ledger> clients;
  Ledger ledger;            // their sum
  ByName<Figures> targets;  // of that sum
  std::vector<Allowance> allowances;
  std::optional<ProcessFigures> process;  // not for a limited key
};

std::string prometheus_text(const Report& report);
std::string stats_json(const Report& report, const RecentPast& past);

}  // namespace backstop::observe
