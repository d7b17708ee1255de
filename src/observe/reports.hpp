#pragma once

#include <string>

#include "backstop/observe/observer.hpp"
#include "observe/figures.hpp"
#include "observe/history.hpp"

// /metrics and /stats, written from a copy of the figures so that requests do not wait for them.
namespace backstop::observe {

struct Books {
  Ledger ledger;
  Series seconds{std::chrono::seconds(1)};
  Series minutes{std::chrono::minutes(1)};
  RecentRequests recent;
};

struct ProcessFigures {
  Duration uptime{};
  std::uint64_t log_lines_dropped = 0;
  std::uint64_t capture_lines_dropped = 0;
  Observer::Gauges gauges;
};

std::string prometheus_text(const Ledger& ledger, const ProcessFigures& process);
std::string stats_json(const Books& books, const ProcessFigures& process);

// By the names that the ledger has. The others were chosen by callers, without bound.
ByName<const TargetHealth*> health_of(const ByName<Figures>& targets, const Observer::Gauges& gauges);

}  // namespace backstop::observe
