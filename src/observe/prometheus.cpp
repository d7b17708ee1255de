#include <fmt/format.h>

#include "backstop/core/text.hpp"
#include "observe/reports.hpp"

namespace backstop::observe {
namespace {

std::string label(std::string_view name, std::string_view text) {
  std::string value(text);
  replace_all(value, "\\", "\\\\");
  replace_all(value, "\"", "\\\"");
  replace_all(value, "\n", "\\n");
  return fmt::format("{}=\"{}\"", name, value);
}

std::string with(std::string_view labels, std::string_view name, std::string_view text) {
  return fmt::format("{},{}", labels, label(name, text));
}

// The samples of one metric must stand together, under its name.
class Exposition {
 public:
  void begin(std::string_view name, std::string_view type, std::string_view help) {
    name_ = name;
    text_ += fmt::format("# HELP backstop_{0} {1}\n# TYPE backstop_{0} {2}\n", name, help, type);
  }
  template <class Number>
  void sample(std::string_view labels, Number value, std::string_view suffix = {}) {
    text_ += labels.empty() ? fmt::format("backstop_{}{} {}\n", name_, suffix, value)
                            : fmt::format("backstop_{}{}{{{}}} {}\n", name_, suffix, labels, value);
  }
  void histogram(std::string_view labels, const Histogram& histogram) {
    if (histogram.count() == 0) return;
    for (const int ms : {5, 25, 100, 250, 500, 1000, 2500, 5000, 10000, 20000, 30000, 60000, 300000}) {
      sample(with(labels, "le", fmt::to_string(ms / 1000.0)),
             histogram.count_up_to(std::chrono::milliseconds(ms)), "_bucket");
    }
    sample(with(labels, "le", "+Inf"), histogram.count(), "_bucket");
    sample(labels, histogram.total_ms() / 1000, "_sum");
    sample(labels, histogram.count(), "_count");
  }
  // Without a price there is no sample, since a zero would be taken for free.
  void cost(std::string_view labels, const Consumption& used) {
    if (used.priced_attempts > 0) sample(labels, to_string(used.cost));
  }
  std::string take() { return std::move(text_); }

 private:
  std::string_view name_;
  std::string text_;
};

template <class Subject>
struct Metric {
  std::string_view name;
  std::string_view type;
  std::string_view help;
  void (*write)(Exposition& out, std::string_view labels, const Subject& subject);
};

double seconds_of(Duration duration) { return std::chrono::duration<double>(duration).count(); }

void expose_endings(Exposition& out, std::string_view labels, const Figures& figures) {
  for (std::size_t at = 0; at < ending_count; ++at)
    out.sample(with(labels, "outcome", name_of(static_cast<Ending>(at))), figures.endings[at]);
}

// Each has the labels route and target.
constexpr Metric<Figures> cell_metrics[] = {
    {"requests_total", "counter", "Requests by how they ended, under the target that ended them.",
     expose_endings},
    {"request_duration_seconds", "histogram", "Time from a request's arrival to the end of its reply.",
     [](Exposition& out, std::string_view labels, const Figures& figures) {
       out.histogram(labels, figures.request_latency);
     }},
    {"attempts_total", "counter", "Calls to a provider.",
     [](Exposition& out, std::string_view labels, const Figures& figures) {
       out.sample(labels, figures.attempt_latency.count());
     }},
    {"attempts_cancelled_total", "counter", "Calls ended because the caller hung up or a hedge won.",
     [](Exposition& out, std::string_view labels, const Figures& figures) {
       out.sample(labels, figures.cancelled);
     }},
    {"attempt_duration_seconds", "histogram", "Duration of a call to a provider.",
     [](Exposition& out, std::string_view labels, const Figures& figures) {
       out.histogram(labels, figures.attempt_latency);
     }},
    {"failures_total", "counter", "Attempts that gave no good answer, by kind.",
     [](Exposition& out, std::string_view labels, const Figures& figures) {
       for (std::size_t at = 0; at < failure_kind_count; ++at) {
         if (figures.failures[at] == 0) continue;
         const auto kind = static_cast<FailureKind>(at);
         out.sample(with(with(labels, "kind", name_of(kind)), "class", name_of(class_of(kind))),
                    figures.failures[at]);
       }
     }},
    {"cures_total", "counter", "Cures that were tried, by whether they gave a good answer.",
     [](Exposition& out, std::string_view labels, const Figures& figures) {
       for (const auto& [name, count] : figures.cures_tried()) {
         const std::string cure = with(labels, "cure", name);
         out.sample(with(cure, "result", "worked"), count.worked);
         out.sample(with(cure, "result", "failed"), count.tried - count.worked);
       }
     }},
    {"schema_violations_total", "counter", "Answers that broke the schema, for the ten paths that fail most.",
     [](Exposition& out, std::string_view labels, const Figures& figures) {
       for (const auto& entry : figures.schema_paths.top()) {
         out.sample(with(labels, "path", entry.path), entry.count);
       }
     }},
    {"queue_wait_seconds_total", "counter", "Time that requests waited for a turn.",
     [](Exposition& out, std::string_view labels, const Figures& figures) {
       out.sample(labels, seconds_of(figures.waited));
     }},
    {"hedge_tokens_total", "counter", "Tokens of the calls that lost a race with a hedge in it.",
     [](Exposition& out, std::string_view labels, const Figures& figures) {
       out.sample(labels, figures.lost_races.tokens.total());
     }},
    {"hedge_cost_usd_total", "counter", "Dollars of the calls that lost a race with a hedge in it.",
     [](Exposition& out, std::string_view labels, const Figures& figures) {
       out.cost(labels, figures.lost_races);
     }},
    {"split_parts_total", "counter", "Parts into which batches were split.",
     [](Exposition& out, std::string_view labels, const Figures& figures) {
       if (figures.splits.parts > 0) out.sample(labels, figures.splits.parts);
     }},
    {"split_items_total", "counter", "Items of split batches that defeated the model, or failed everywhere.",
     [](Exposition& out, std::string_view labels, const Figures& figures) {
       if (figures.splits.parts == 0) return;
       out.sample(with(labels, "result", "at_fault"), figures.splits.items_at_fault);
       out.sample(with(labels, "result", "failed"), figures.splits.failed_items);
     }},
};

// Each has the labels route, target, client and fate.
constexpr Metric<Consumption> consumption_metrics[] = {
    {"tokens_total", "counter", "Tokens, by whether the caller got the answer.",
     [](Exposition& out, std::string_view labels, const Consumption& used) {
       out.sample(with(labels, "direction", "input"), used.tokens.input);
       out.sample(with(labels, "direction", "output"), used.tokens.output);
     }},
    {"token_details_total", "counter", "The shares of backstop_tokens_total that are of a special kind.",
     [](Exposition& out, std::string_view labels, const Consumption& used) {
       for (const auto& [kind, count] : used.token_details()) out.sample(with(labels, "kind", kind), count);
     }},
    {"cost_usd_total", "counter", "Dollars of the calls whose price is known.",
     [](Exposition& out, std::string_view labels, const Consumption& used) { out.cost(labels, used); }},
    {"unpriced_attempts_total", "counter", "Calls that used tokens whose price is unknown.",
     [](Exposition& out, std::string_view labels, const Consumption& used) {
       out.sample(labels, used.unpriced_attempts);
     }},
};

// Each has the label target.
constexpr Metric<TargetHealth> target_metrics[] = {
    {"circuit_state", "gauge", "1 for the state that a target's circuit is in.",
     [](Exposition& out, std::string_view labels, const TargetHealth& health) {
       for (const std::string_view state : {"closed", "half_open", "open"})
         out.sample(with(labels, "state", state), health.circuit == state ? 1 : 0);
     }},
    {"queued_requests", "gauge", "Requests that wait for a turn.",
     [](Exposition& out, std::string_view labels, const TargetHealth& health) {
       out.sample(labels, health.queued);
     }},
    {"paced_rate", "gauge", "What a rate-limited target is sent in a minute.",
     [](Exposition& out, std::string_view labels, const TargetHealth& health) {
       if (health.requests_per_minute)
         out.sample(with(labels, "unit", "requests"), *health.requests_per_minute);
       if (health.tokens_per_minute) out.sample(with(labels, "unit", "tokens"), *health.tokens_per_minute);
     }},
    {"hedge_threshold_seconds", "gauge", "The silence after which a hedge starts, as it was learned.",
     [](Exposition& out, std::string_view labels, const TargetHealth& health) {
       for (const HedgeThreshold& learned : health.hedge_thresholds) {
         const std::string kind = with(with(labels, "route", learned.route), "kind", learned.kind);
         if (learned.before_output)
           out.sample(with(kind, "phase", "before_output"), seconds_of(*learned.before_output));
         if (learned.within_output)
           out.sample(with(kind, "phase", "within_output"), seconds_of(*learned.within_output));
       }
     }},
};

// Each has the labels client, which is empty for all traffic, and name.
constexpr Metric<Allowance> allowance_metrics[] = {
    {"allowance_limit", "gauge", "A limit or budget.",
     [](Exposition& out, std::string_view labels, const Allowance& allowance) {
       out.sample(labels, allowance.limit);
     }},
    {"allowance_remaining", "gauge", "What is left of a limit or budget.",
     [](Exposition& out, std::string_view labels, const Allowance& allowance) {
       out.sample(labels, allowance.remaining);
     }},
};

template <class Subject>
using Labelled = std::vector<std::pair<std::string, const Subject*>>;

template <class Subject, std::size_t count>
void expose(Exposition& out, const Metric<Subject> (&metrics)[count], const Labelled<Subject>& subjects) {
  for (const Metric<Subject>& metric : metrics) {
    out.begin(metric.name, metric.type, metric.help);
    for (const auto& [labels, subject] : subjects) metric.write(out, labels, *subject);
  }
}

Labelled<Figures> cells_of(const Ledger& ledger) {
  Labelled<Figures> labelled;
  for (const auto& [route, cells] : ledger.routes()) {
    for (const auto& [target, figures] : cells)
      labelled.emplace_back(with(label("route", route), "target", target), &figures);
  }
  return labelled;
}

void expose_clients(Exposition& out, const Report& report) {
  Labelled<Consumption> consumption;
  out.begin("client_requests_total", "counter", "Each client's requests by how they ended.");
  for (const auto& [client, ledger] : report.clients) {
    if (!client.empty()) expose_endings(out, label("client", client), ledger.total());
    for (const auto& [cell, figures] : cells_of(ledger)) {
      if (figures->attempt_latency.count() == 0) continue;
      const std::string labels = with(cell, "client", client);
      consumption.emplace_back(with(labels, "fate", "delivered"), &figures->delivered);
      consumption.emplace_back(with(labels, "fate", "discarded"), &figures->discarded);
    }
  }
  expose(out, consumption_metrics, consumption);

  Labelled<Allowance> allowances;
  for (const Allowance& allowance : report.allowances)
    allowances.emplace_back(with(label("client", allowance.client), "name", allowance.name), &allowance);
  expose(out, allowance_metrics, allowances);
}

void expose_process(Exposition& out, const ProcessFigures& process) {
  Labelled<TargetHealth> targets;
  for (const auto& [target, health] : process.targets) targets.emplace_back(label("target", target), &health);
  expose(out, target_metrics, targets);
  out.begin("requests_in_flight", "gauge", "Requests being served.");
  out.sample({}, process.requests_in_flight);
  out.begin("lines_dropped_total", "counter", "Lines lost because their output was blocked or broken.");
  out.sample(label("output", "log"), process.log_lines_dropped);
  out.sample(label("output", "capture"), process.capture_lines_dropped);
  out.begin("spans_exported_total", "counter", "Spans that the collector took.");
  out.sample({}, process.spans_exported);
  out.begin("spans_dropped_total", "counter",
            "Spans lost because the collector was slow, down or refused them.");
  out.sample({}, process.spans_dropped);
}

}  // namespace

std::string prometheus_text(const Report& report) {
  Exposition out;
  expose(out, cell_metrics, cells_of(report.ledger));
  expose_clients(out, report);
  out.begin("rejections_total", "counter", "Requests that reached no provider, by reason.");
  for (const auto& [reason, count] : report.ledger.rejections()) out.sample(label("reason", reason), count);
  out.begin("misses_in_a_row", "gauge", "Calls that a target has left unanswered since its last answer.");
  for (const auto& [target, figures] : report.targets)
    out.sample(label("target", target), figures.outage.misses);
  if (report.process) expose_process(out, *report.process);
  out.begin("uptime_seconds", "gauge", "Time since the process started.");
  out.sample({}, report.uptime / std::chrono::seconds(1));
  out.begin("build_info", "gauge", "The running version.");
  out.sample(label("version", BACKSTOP_VERSION), 1);
  return out.take();
}

}  // namespace backstop::observe
