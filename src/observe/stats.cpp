#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backstop/core/json_writer.hpp"
#include "observe/reports.hpp"

namespace backstop::observe {
namespace {

using json::Writer;

void write_count(Writer& out, std::string_view name, std::uint64_t count) {
  out.key(name).integer(static_cast<std::int64_t>(count));
}

void write_rounded(Writer& out, std::string_view name, double number) {
  out.key(name).number(std::round(number * 1e4) / 1e4);
}

// A share of nothing is not a number, which is written as null.
double ratio(std::uint64_t part, std::uint64_t whole) {
  return whole == 0 ? NAN : static_cast<double>(part) / static_cast<double>(whole);
}

void write_latency(Writer& out, std::string_view name, const Histogram& latency) {
  out.key(name);
  if (latency.count() == 0) {
    out.null();
    return;
  }
  out.begin_object();
  write_rounded(out, "mean", latency.total_ms() / static_cast<double>(latency.count()));
  write_rounded(out, "p50", latency.quantile_ms(0.5));
  write_rounded(out, "p90", latency.quantile_ms(0.9));
  write_rounded(out, "p99", latency.quantile_ms(0.99));
  write_rounded(out, "max", latency.max_ms());
  out.end_object();
}

void write_requests(Writer& out, const Figures& figures) {
  write_count(out, "requests", std::reduce(figures.endings.begin(), figures.endings.end()));
  out.key("outcomes").begin_object();
  for (std::size_t at = 0; at < ending_count; ++at) {
    write_count(out, name_of(static_cast<Ending>(at)), figures.endings[at]);
  }
  out.end_object();
  std::uint64_t rescued = 0;
  for (std::size_t at = 0; at < ending_count; ++at) {
    if (is_rescue(static_cast<Ending>(at))) rescued += figures.endings[at];
  }
  const std::uint64_t first_try = figures.ended(Ending::first_try);
  const std::uint64_t admitted =
      first_try + rescued + figures.ended(Ending::failed) + figures.ended(Ending::abandoned);
  // Not rounded, which would hide one failure in a million.
  out.key("shares").begin_object().key("first_try").number(ratio(first_try, admitted));
  out.key("rescued").number(ratio(rescued, admitted));
  out.key("failed").number(ratio(figures.ended(Ending::failed), admitted));
  out.key("abandoned").number(ratio(figures.ended(Ending::abandoned), admitted)).end_object();
  out.key("first_try_rate").number(ratio(first_try, admitted));
  out.key("success_rate").number(ratio(first_try + rescued, admitted));
  write_count(out, "unanswered", figures.unanswered);
  write_rounded(out, "mean_attempts", ratio(figures.attempts_of_requests, admitted));
  write_latency(out, "latency_ms", figures.request_latency);
  write_count(out.key("splits").begin_object(), "parts", figures.splits.parts);
  write_count(out, "items_at_fault", figures.splits.items_at_fault);
  write_count(out, "failed_items", figures.splits.failed_items);
  out.end_object();
}

// Null if tokens were used and none of them has a price.
void write_cost(Writer& out, std::string_view name, const Consumption& used) {
  const bool unknown = used.unpriced_attempts > 0 && used.cost == cost::Money();
  out.key(name).raw(unknown ? "null" : to_string(used.cost));
}

void write_consumption(Writer& out, const Figures& figures) {
  Consumption total = figures.delivered;
  total += figures.discarded;
  out.key("tokens").begin_object();
  for (const auto& [fate, tokens] :
       {std::pair{"delivered", figures.delivered.tokens}, std::pair{"discarded", figures.discarded.tokens}}) {
    out.key(fate)
        .begin_object()
        .key("input")
        .integer(tokens.input)
        .key("output")
        .integer(tokens.output)
        .end_object();
  }
  out.end_object().key("token_details").begin_object();
  for (const auto& [name, count] : total.token_details()) out.key(name).integer(count);
  out.end_object().key("cost_usd").begin_object();
  write_cost(out, "total", total);
  write_cost(out, "delivered", figures.delivered);
  write_cost(out, "discarded", figures.discarded);
  write_count(out.end_object(), "unpriced_attempts", total.unpriced_attempts);

  write_count(out.key("hedges").begin_object(), "started", figures.hedges().tried);
  write_count(out, "won", figures.hedges().worked);
  write_cost(out.key("tokens").integer(figures.lost_races.tokens.total()), "cost_usd", figures.lost_races);
  out.end_object();
}

void write_attempts(Writer& out, const Figures& figures) {
  write_count(out, "attempts", figures.attempt_latency.count());
  write_count(out, "attempts_cancelled", figures.cancelled);
  write_rounded(out, "waited_ms", to_milliseconds(figures.waited));
  write_latency(out, "attempt_latency_ms", figures.attempt_latency);

  const std::uint64_t failures = std::reduce(figures.failures.begin(), figures.failures.end());
  out.key("failures").begin_object();
  for (std::size_t at = 0; at < failure_kind_count; ++at) {
    if (figures.failures[at] == 0) continue;
    const auto kind = static_cast<FailureKind>(at);
    out.key(name_of(kind)).begin_object().key("class").string(name_of(class_of(kind)));
    write_count(out, "count", figures.failures[at]);
    write_rounded(out, "share", ratio(figures.failures[at], failures));
    out.end_object();
  }
  out.end_object().key("cures").begin_object();
  for (const auto& [name, count] : figures.cures_tried()) {
    write_count(out.key(name).begin_object(), "tried", count.tried);
    write_count(out, "worked", count.worked);
    out.end_object();
  }
  out.end_object().key("schema_paths").begin_array();
  for (const auto& entry : figures.schema_paths.top()) {
    write_count(out.begin_object().key("path").string(entry.path), "count", entry.count);
    write_rounded(out, "share", ratio(entry.count, figures.schema_paths.total()));
    out.end_object();
  }
  out.end_array();
}

// Leaves the object open.
Writer& write_figures(Writer& out, std::string_view name, const Figures& figures) {
  write_requests(out.key(name).begin_object(), figures);
  write_attempts(out, figures);
  write_consumption(out, figures);
  return out;
}

// The worst first.
void write_hints(Writer& out, const ByName<Figures>& routes) {
  struct Hint {
    std::string_view route;
    PathCounts::Entry field;
    std::uint64_t violations = 0;
  };
  std::vector<Hint> hints;
  for (const auto& [route, figures] : routes) {
    if (const auto field = figures.schema_paths.dominant())
      hints.push_back({.route = route, .field = *field, .violations = figures.schema_paths.total()});
  }
  std::ranges::sort(hints, [](const Hint& a, const Hint& b) {
    return std::tie(b.field.count, a.route) < std::tie(a.field.count, b.route);
  });
  out.key("hints").begin_array();
  for (const auto& [route, field, violations] : hints) {
    out.begin_object().key("route").string(route).key("path").string(field.path).key("message");
    out.string(
        fmt::format("{} causes {} of the {} schema violations on {}: the schema and the prompt probably "
                    "disagree about it.",
                    field.path, field.count, violations, route));
    out.end_object();
  }
  out.end_array();
}

void write_routes(Writer& out, const Ledger& ledger) {
  ByName<Figures> sums;
  out.key("routes").begin_object();
  for (const auto& [route, cells] : ledger.routes()) {
    write_figures(out, route, sums[route] = sum_of(cells)).key("targets").begin_object();
    for (const auto& [target, figures] : cells) {
      if (target != Ledger::no_name) write_figures(out, target, figures).end_object();
    }
    out.end_object().end_object();
  }
  out.end_object();
  write_figures(out, "total", sum_of(sums)).end_object();
  write_hints(out, sums);
}

void write_learned(Writer& out, const TargetHealth& health) {
  const auto milliseconds = [](std::optional<Duration> time) { return time ? to_milliseconds(*time) : NAN; };
  out.key("circuit").string(health.circuit).key("failures_in_a_row").integer(health.failures_in_a_row);
  write_count(out, "queued", health.queued);
  write_rounded(out, "requests_per_minute", health.requests_per_minute.value_or(NAN));
  write_rounded(out, "tokens_per_minute", health.tokens_per_minute.value_or(NAN));
  out.key("hedge_thresholds").begin_array();
  for (const HedgeThreshold& threshold : health.hedge_thresholds) {
    out.begin_object().key("route").string(threshold.route).key("kind").string(threshold.kind);
    write_rounded(out, "before_output_ms", milliseconds(threshold.before_output));
    write_rounded(out, "within_output_ms", milliseconds(threshold.within_output));
    write_count(out, "samples", threshold.samples);
    out.end_object();
  }
  out.end_array();
}

void write_targets(Writer& out, const Report& report) {
  out.key("targets").begin_object();
  for (const auto& [target, figures] : report.targets) {
    write_figures(out, target, figures).key("health").string(figures.outage.verdict());
    write_count(out, "misses_in_a_row", figures.outage.misses);
    if (figures.outage.misses > 0) out.key("last_miss").string(figures.outage.cause);
    if (report.process) write_learned(out, report.process->targets.at(target));
    out.end_object();
  }
  out.end_object();
}

void write_clients(Writer& out, const Report& report) {
  out.key("clients").begin_object();
  for (const auto& [client, ledger] : report.clients) {
    if (!client.empty()) write_figures(out, client, ledger.total()).end_object();
  }
  out.end_object().key("allowances").begin_array();
  for (const Allowance& allowance : report.allowances) {
    out.begin_object().string_if("client", allowance.client).key("name").string(allowance.name);
    out.key("limit").number(allowance.limit).key("remaining").number(allowance.remaining);
    if (allowance.resets_in)
      out.key("resets_in_seconds").integer(*allowance.resets_in / std::chrono::seconds(1));
    out.end_object();
  }
  out.end_array();
}

void write_process(Writer& out, const ProcessFigures& process) {
  write_count(out, "requests_in_flight", process.requests_in_flight);
  write_count(out.key("lines_dropped").begin_object(), "log", process.log_lines_dropped);
  write_count(out, "capture", process.capture_lines_dropped);
  write_count(out.end_object().key("spans").begin_object(), "exported", process.spans_exported);
  write_count(out, "dropped", process.spans_dropped);
  out.end_object();
}

void write_recent(Writer& out, const RecentPast& past, Duration uptime) {
  out.key("kept").begin_object();
  for (std::size_t at = 0; at < past.kept.size(); ++at) {
    write_count(out.key(RecentRequests::group_names[at]).begin_object(), "requests", past.kept[at].requests);
    out.key("seconds")
        .integer((uptime - past.kept[at].complete_since) / std::chrono::seconds(1))
        .end_object();
  }
  out.end_object().key("recent").begin_array();
  for (const std::string& line : past.lines) out.raw(line);
  out.end_array();
}

void write_series(Writer& out, std::string_view name, const Series& series, Duration uptime) {
  out.key(name).begin_object().key("step_seconds").integer(series.step().count()).key("points").begin_array();
  for (const Series::Point& point : series.points(uptime)) {
    out.begin_object();
    for (std::size_t at = 0; at < ending_count; ++at) {
      if (point.endings[at] > 0) write_count(out, name_of(static_cast<Ending>(at)), point.endings[at]);
    }
    if (point.timed > 0) {
      write_rounded(out, "mean_ms", to_milliseconds(point.total) / static_cast<double>(point.timed));
      write_rounded(out, "max_ms", to_milliseconds(point.slowest));
    }
    out.end_object();
  }
  out.end_array().end_object();
}

}  // namespace

std::string stats_json(const Report& report, const RecentPast& past) {
  std::string text;
  Writer out(text);
  out.begin_object().key("version").string(BACKSTOP_VERSION).string_if("only_client", report.only_client);
  out.key("uptime_seconds").integer(report.uptime / std::chrono::seconds(1));
  if (report.process) write_process(out, *report.process);
  out.key("rejections").begin_object();
  for (const auto& [reason, count] : report.ledger.rejections()) write_count(out, reason, count);
  out.end_object();

  write_routes(out, report.ledger);
  write_targets(out, report);
  write_clients(out, report);
  write_series(out.key("series").begin_object(), "seconds", past.seconds, report.uptime);
  write_series(out, "minutes", past.minutes, report.uptime);
  write_recent(out.end_object(), past, report.uptime);
  out.end_object();
  return text;
}

}  // namespace backstop::observe
