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
  std::string take() { return std::move(text_); }

 private:
  std::string_view name_;
  std::string text_;
};

struct CellMetric {
  std::string_view name;
  std::string_view type;
  std::string_view help;
  void (*write)(Exposition& out, std::string_view labels, const Figures& figures);
};

// Each has the labels route and target.
constexpr CellMetric cell_metrics[] = {
    {"requests_total", "counter", "Requests by how they ended, under the target that ended them.",
     [](Exposition& out, std::string_view labels, const Figures& figures) {
       for (std::size_t at = 0; at < ending_count; ++at) {
         out.sample(with(labels, "outcome", name_of(static_cast<Ending>(at))), figures.endings[at]);
       }
     }},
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
    {"tokens_total", "counter", "Tokens as providers reported them, by whether the caller got the answer.",
     [](Exposition& out, std::string_view labels, const Figures& figures) {
       for (const auto& [fate, tokens] :
            {std::pair{"delivered", figures.delivered}, std::pair{"discarded", figures.discarded}}) {
         out.sample(with(with(labels, "fate", fate), "direction", "input"), tokens.input);
         out.sample(with(with(labels, "fate", fate), "direction", "output"), tokens.output);
       }
     }},
};

}  // namespace

std::string prometheus_text(const Ledger& ledger, const ProcessFigures& process) {
  Exposition out;
  for (const CellMetric& metric : cell_metrics) {
    out.begin(metric.name, metric.type, metric.help);
    for (const auto& [route, cells] : ledger.routes()) {
      for (const auto& [target, figures] : cells) {
        metric.write(out, with(label("route", route), "target", target), figures);
      }
    }
  }

  out.begin("rejections_total", "counter", "Requests that reached no provider, by reason.");
  for (const auto& [reason, count] : ledger.rejections()) out.sample(label("reason", reason), count);
  out.begin("circuit_state", "gauge", "1 for the state that a target's circuit is in.");
  for (const auto& [target, health] : health_of(ledger.targets(), process.gauges)) {
    for (const std::string_view state : {"closed", "half_open", "open"}) {
      out.sample(with(label("target", target), "state", state), health->circuit == state ? 1 : 0);
    }
  }
  out.begin("requests_in_flight", "gauge", "Requests being served.");
  out.sample({}, process.gauges.requests_in_flight);
  out.begin("lines_dropped_total", "counter", "Lines lost because their output was blocked or broken.");
  out.sample(label("output", "log"), process.log_lines_dropped);
  out.sample(label("output", "capture"), process.capture_lines_dropped);
  out.begin("uptime_seconds", "gauge", "Time since the process started.");
  out.sample({}, process.uptime / std::chrono::seconds(1));
  out.begin("build_info", "gauge", "The running version.");
  out.sample(label("version", BACKSTOP_VERSION), 1);
  return out.take();
}

}  // namespace backstop::observe
