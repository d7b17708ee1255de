#include "backstop/observe/observer.hpp"

#include <atomic>
#include <mutex>
#include <tuple>

#include "observe/batch_writer.hpp"
#include "observe/lines.hpp"
#include "observe/outputs.hpp"
#include "observe/reports.hpp"

namespace backstop::observe {
namespace {

constexpr std::size_t max_waiting_log_bytes = 4 * 1024 * 1024;
constexpr std::size_t max_waiting_capture_bytes = 16 * 1024 * 1024;

}  // namespace

struct Observer::Parts {
  const Time started = Clock::now();
  std::shared_ptr<BatchWriter> log;

  std::mutex books_mutex;
  Books books;

  std::atomic<bool> capturing = false;
  std::mutex capture_mutex;
  config::Capture capture_settings;
  std::unique_ptr<BatchWriter> capture;
  std::uint64_t dropped_by_earlier_captures = 0;

  void capture_failures(const RequestRecord& request, WallTime now) {
    for (std::size_t at = 0; at < request.attempts.size(); ++at) {
      const auto& failure = request.attempts[at].failure;
      if (!failure || failure == FailureKind::skipped) continue;
      const std::string line = capture_line(request, at, now);
      const std::lock_guard lock(capture_mutex);
      if (capture) capture->add(line);
    }
  }

  ProcessFigures process_figures(const Gauges& gauges) {
    const std::lock_guard lock(capture_mutex);
    return {.uptime = Clock::now() - started,
            .log_lines_dropped = log ? log->dropped() : 0,
            .capture_lines_dropped = dropped_by_earlier_captures + (capture ? capture->dropped() : 0),
            .gauges = gauges};
  }

  template <class Part>
  Part copy_of(const Part& part) {
    const std::lock_guard lock(books_mutex);
    return part;
  }
};

Observer::Observer(int log_fd) : parts_(std::make_unique<Parts>()) {
  if (log_fd >= 0) parts_->log = std::make_shared<BatchWriter>(log_output(log_fd), max_waiting_log_bytes);
}

Observer::~Observer() = default;

std::optional<Error> Observer::set_capture(const config::Capture& capture) {
  std::unique_ptr<BatchWriter> writer;  // ends up as the old one, which is flushed after the lock is released
  const std::lock_guard lock(parts_->capture_mutex);
  const auto fields = [](const config::Capture& of) { return std::tie(of.file, of.max_size, of.keep); };
  if (fields(capture) == fields(parts_->capture_settings)) return std::nullopt;

  if (!capture.file.empty()) {
    auto output = capture_output(capture, [log = parts_->log](std::string_view message) {
      if (log) log->add(event_line(Level::error, "capture_failed", message), BatchWriter::Urgency::now);
    });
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
  const Ending ending = ending_of(request);
  const Duration uptime = Clock::now() - parts_->started;
  // What Backstop answers by itself, such as a list of models that a monitor polls, would flatter the
  // figures.
  if (ending != ending_of(Outcome::first_try) || !request.attempts.empty()) {
    const std::lock_guard lock(parts_->books_mutex);
    Books& books = parts_->books;
    books.ledger.add(request);
    books.seconds.add(uptime, ending, request.duration);
    books.minutes.add(uptime, ending, request.duration);
    books.recent.add(ending, line);
  }
  if (parts_->log) parts_->log->add(line);
  if (capturing()) parts_->capture_failures(request, now);
}

void Observer::event(Level level, std::string_view name, std::string_view message) {
  if (parts_->log) parts_->log->add(event_line(level, name, message), BatchWriter::Urgency::now);
}

std::string Observer::metrics(const Gauges& gauges) const {
  return prometheus_text(parts_->copy_of(parts_->books.ledger), parts_->process_figures(gauges));
}

std::string Observer::stats(const Gauges& gauges) const {
  return stats_json(parts_->copy_of(parts_->books), parts_->process_figures(gauges));
}

}  // namespace backstop::observe
