#include "backstop/observe/observer.hpp"

#include <atomic>
#include <mutex>
#include <tuple>

#include "observe/capture_file.hpp"
#include "observe/lines.hpp"
#include "observe/log.hpp"
#include "observe/reports.hpp"
#include "observe/span_exporter.hpp"

namespace backstop::observe {
namespace {

constexpr std::size_t max_waiting_capture_bytes = 16 * 1024 * 1024;

// Null if tracing is off.
Result<std::shared_ptr<const Collector>> collector_for(const config::Otel& otel,
                                                       const config::Environment& environment) {
  if (otel.traces_url.empty()) return nullptr;
  auto location = provider::locate(otel.traces_url, {.name = "otel", .ca_file = otel.ca_file}, environment);
  if (!location) return Error{"otel: " + location.error().message};
  return std::make_shared<const Collector>(Collector{.settings = otel, .location = std::move(*location)});
}

}  // namespace

Viewer::Viewer(const config::Client* key) {
  if (key != nullptr && (!key->routes.empty() || key->limits.any() || key->budget)) only_client_ = key->name;
}

struct Observer::Parts {
  const Time started = Clock::now();
  std::shared_ptr<Log> log;
  Books books;

  std::atomic<bool> capturing = false;
  std::mutex outputs_mutex;  // for all that follows
  config::Capture capture_settings;
  std::unique_ptr<BatchWriter> capture;
  std::uint64_t dropped_by_earlier_captures = 0;
  std::unique_ptr<SpanExporter> exporter;  // made when tracing is first turned on, and then kept

  std::function<void(std::string_view)> complaint(std::string_view name) const {
    return [to = log, name](std::string_view message) {
      if (to) to->event(Level::error, name, message);
    };
  }

  void capture_failures(const RequestRecord& request, WallTime now) {
    for (std::size_t at = 0; at < request.attempts.size(); ++at) {
      if (!request.attempts[at].call_failed()) continue;
      const std::string line = capture_line(request, at, now);
      const std::lock_guard lock(outputs_mutex);
      if (capture) capture->add(line);
    }
  }

  void export_spans(const RequestRecord& request, WallTime now) {
    std::unique_lock lock(outputs_mutex);
    SpanExporter* to = exporter.get();
    lock.unlock();
    if (to != nullptr) to->add(request, now);
  }

  ProcessFigures process_figures(const Gauges& gauges, const ByName<Figures>& targets) {
    ProcessFigures figures{.requests_in_flight = gauges.requests_in_flight};
    for (const TargetHealth& health : gauges.targets) {
      if (targets.contains(health.target)) figures.targets[health.target] = health;
    }
    for (const auto& [target, counted] : targets)
      figures.targets.try_emplace(target, TargetHealth{.circuit = "closed"});
    if (log) figures.log_lines_dropped = log->dropped();
    const std::lock_guard lock(outputs_mutex);
    figures.capture_lines_dropped = dropped_by_earlier_captures + (capture ? capture->dropped() : 0);
    if (exporter) {
      figures.spans_exported = exporter->exported();
      figures.spans_dropped = exporter->dropped();
    }
    return figures;
  }

  Report report(const Gauges& gauges, const Viewer& viewer) {
    Report made{.only_client = viewer.only_client(), .clients = books.ledgers(viewer)};
    made.uptime = Clock::now() - started;
    for (const auto& [client, ledger] : made.clients) made.ledger += ledger;
    made.targets = made.ledger.targets();
    for (const Allowance& allowance : gauges.allowances) {
      if (viewer.sees(allowance.client)) made.allowances.push_back(allowance);
    }
    if (viewer.sees_all()) made.process = process_figures(gauges, made.targets);
    return made;
  }
};

Observer::Observer(int log_fd) : parts_(std::make_unique<Parts>()) {
  if (log_fd >= 0) parts_->log = std::make_shared<Log>(log_fd);
}

Observer::~Observer() = default;

std::optional<Error> Observer::configure(const config::Settings& settings,
                                         const config::Environment& environment) {
  const auto collector = collector_for(settings.otel, environment);
  if (!collector) return collector.error();
  if (auto error = set_capture(settings.capture)) return error;
  parts_->books.share_memory_among(settings.clients.size());
  const std::lock_guard lock(parts_->outputs_mutex);
  if (*collector && !parts_->exporter)
    parts_->exporter = std::make_unique<SpanExporter>(parts_->complaint("otel_failed"));
  if (parts_->exporter) parts_->exporter->send_to(*collector);
  return std::nullopt;
}

std::optional<Error> Observer::set_capture(const config::Capture& capture) {
  std::unique_ptr<BatchWriter> writer;  // ends up as the old one, which is flushed after the lock is released
  const std::lock_guard lock(parts_->outputs_mutex);
  const auto fields = [](const config::Capture& of) { return std::tie(of.file, of.max_size, of.keep); };
  if (fields(capture) == fields(parts_->capture_settings)) return std::nullopt;

  if (!capture.file.empty()) {
    auto output = capture_output(capture, parts_->complaint("capture_failed"));
    if (!output) return output.error();
    writer = std::make_unique<BatchWriter>(std::move(*output), max_waiting_capture_bytes);
  }
  if (parts_->capture) parts_->dropped_by_earlier_captures += parts_->capture->dropped();
  parts_->capture.swap(writer);
  parts_->capture_settings = capture;
  parts_->capturing = !capture.file.empty();
  return std::nullopt;
}

bool Observer::capturing() const { return parts_->capturing.load(std::memory_order_relaxed); }

void Observer::record(RequestRecord&& request) {
  tidy(request);
  const WallTime now = std::chrono::system_clock::now();
  const std::string_view line = request_line(request, now);
  // What Backstop answers by itself, such as a list of models that a monitor polls, would flatter the
  // figures.
  const bool answered_by_itself = request.attempts.empty() && ending_of(request) == Ending::first_try;
  if (!answered_by_itself) parts_->books.add(request, line, Clock::now() - parts_->started);
  if (parts_->log) parts_->log->add(line);
  if (!request.span_id.empty()) parts_->export_spans(request, now);
  if (capturing()) parts_->capture_failures(request, now);
}

void Observer::event(Level level, std::string_view name, std::string_view message) {
  if (parts_->log) parts_->log->event(level, name, message);
}

std::string Observer::metrics(const Gauges& gauges, const Viewer& viewer) const {
  return prometheus_text(parts_->report(gauges, viewer));
}

std::string Observer::stats(const Gauges& gauges, const Viewer& viewer) const {
  const RecentPast past = parts_->books.recent_past(viewer);
  return stats_json(parts_->report(gauges, viewer), past);
}

std::optional<std::string> Observer::find_request(std::string_view id, const Viewer& viewer) const {
  return parts_->books.find(viewer, tidy_id(id));
}

}  // namespace backstop::observe
