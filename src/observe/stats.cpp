#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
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
  const std::uint64_t served = figures.request_latency.count();
  const auto ended = [&](Outcome outcome) { return figures.endings[static_cast<std::size_t>(outcome)]; };
  // Not rounded, which would hide one failure in a million.
  out.key("first_try_rate").number(ratio(ended(Outcome::first_try), served));
  out.key("success_rate").number(ratio(served - ended(Outcome::failed), served));
  write_rounded(out, "mean_attempts", ratio(figures.attempts_of_requests, served));
  write_latency(out, "latency_ms", figures.request_latency);
}

void write_attempts(Writer& out, const Figures& figures) {
  write_count(out, "attempts", figures.attempt_latency.count());
  write_count(out, "attempts_cancelled", figures.cancelled);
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
  out.end_object().key("tokens").begin_object();
  for (const auto& [fate, tokens] :
       {std::pair{"delivered", figures.delivered}, std::pair{"discarded", figures.discarded}}) {
    write_count(out.key(fate).begin_object(), "input", tokens.input);
    write_count(out, "output", tokens.output);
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
  return out;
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

  out.key("hints").begin_array();
  for (const auto& [route, figures] : sums) {
    const auto field = figures.schema_paths.dominant();
    if (!field) continue;
    out.begin_object().key("route").string(route).key("path").string(field->path).key("message");
    out.string(
        fmt::format("{} causes {} of the {} schema violations on {}: the schema and the prompt probably "
                    "disagree about it.",
                    field->path, field->count, figures.schema_paths.total(), route));
    out.end_object();
  }
  out.end_array();
}

void write_targets(Writer& out, const Ledger& ledger, const Observer::Gauges& gauges) {
  const ByName<Figures> targets = ledger.targets();
  const auto health = health_of(targets, gauges);
  out.key("targets").begin_object();
  for (const auto& [target, figures] : targets) {
    const auto found = health.find(target);
    const bool known = found != health.end();
    write_figures(out, target, figures).key("circuit").string(known ? found->second->circuit : "closed");
    out.key("failures_in_a_row").integer(known ? found->second->failures_in_a_row : 0).end_object();
  }
  out.end_object();
}

void write_series(Writer& out, std::string_view name, const Series& series, Duration uptime) {
  out.key(name).begin_object().key("step_seconds").integer(series.step().count()).key("points").begin_array();
  for (const Series::Point& point : series.points(uptime)) {
    out.begin_object();
    for (std::size_t at = 0; at < ending_count; ++at) {
      if (point.endings[at] > 0) write_count(out, name_of(static_cast<Ending>(at)), point.endings[at]);
    }
    if (point.timed > 0) {
      write_rounded(out, "mean_ms", point.total_ms / static_cast<double>(point.timed));
      write_rounded(out, "max_ms", point.max_ms);
    }
    out.end_object();
  }
  out.end_array().end_object();
}

}  // namespace

ByName<const TargetHealth*> health_of(const ByName<Figures>& targets, const Observer::Gauges& gauges) {
  ByName<const TargetHealth*> known;
  for (const TargetHealth& health : gauges.targets) {
    if (targets.contains(health.target)) known[health.target] = &health;
  }
  return known;
}

std::string stats_json(const Books& books, const ProcessFigures& process) {
  std::string text;
  Writer out(text);
  out.begin_object().key("version").string(BACKSTOP_VERSION);
  out.key("uptime_seconds").integer(process.uptime / std::chrono::seconds(1));
  write_count(out, "requests_in_flight", process.gauges.requests_in_flight);
  write_count(out.key("lines_dropped").begin_object(), "log", process.log_lines_dropped);
  write_count(out, "capture", process.capture_lines_dropped);
  out.end_object().key("rejections").begin_object();
  for (const auto& [reason, count] : books.ledger.rejections()) write_count(out, reason, count);
  out.end_object();

  write_routes(out, books.ledger);
  write_targets(out, books.ledger, process.gauges);
  write_series(out.key("series").begin_object(), "seconds", books.seconds, process.uptime);
  write_series(out, "minutes", books.minutes, process.uptime);
  out.end_object().key("recent").begin_array();
  for (const std::string_view line : books.recent.newest_first()) out.raw(trim(line));
  out.end_array().end_object();
  return text;
}

}  // namespace backstop::observe
