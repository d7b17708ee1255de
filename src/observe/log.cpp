#include "observe/log.hpp"

#include <poll.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <mutex>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"

namespace backstop::observe {
namespace {

constexpr std::size_t max_waiting_log_bytes = 4 * 1024 * 1024;

// Gives the number of lines that were lost. spdlog's console sinks hide write errors, and hold a stdio lock
// that would hang exit() on a blocked pipe.
std::uint64_t write_lines(int descriptor, std::string_view lines) {
  while (!lines.empty()) {
    const ssize_t written = ::write(descriptor, lines.data(), lines.size());
    if (written >= 0) {
      lines.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {  // whoever shares the descriptor can make it non-blocking
      pollfd writable{.fd = descriptor, .events = POLLOUT};
      ::poll(&writable, 1, -1);
    } else {
      break;
    }
  }
  return static_cast<std::uint64_t>(std::ranges::count(lines, '\n'));
}

class FunctionSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit FunctionSink(std::function<void(std::string_view)> take) : take_(std::move(take)) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    take_({line.data(), line.size()});
  }
  void flush_() override {}

  std::function<void(std::string_view)> take_;
};

std::shared_ptr<spdlog::logger> event_logger(std::function<void(std::string_view)> take) {
  auto logger = std::make_shared<spdlog::logger>("backstop", std::make_shared<FunctionSink>(std::move(take)));
  logger->set_pattern(R"({"time":"%Y-%m-%dT%T.%eZ","level":"%l",%v})", spdlog::pattern_time_type::utc);
  return logger;
}

void log_event(spdlog::logger& logger, Observer::Level level, std::string_view name,
               std::string_view message) {
  static constexpr std::array levels{spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  logger.log(levels.at(static_cast<std::size_t>(level)), R"("event":{},"message":{})", json::quote(name),
             json::quote(excerpt(message, message.size())));
}

BatchWriter::Output log_output(int descriptor) {
  // Past the queue, which may still be full.
  const auto notices = event_logger([descriptor](std::string_view line) { write_lines(descriptor, line); });
  return [descriptor, notices](std::string_view lines, std::uint64_t dropped) {
    const std::uint64_t lost = write_lines(descriptor, lines);
    if (dropped > 0 && lost == 0) {
      log_event(*notices, Observer::Level::warning, "log_dropped",
                fmt::format("{} log lines were dropped because the log was not being read", dropped));
    }
    return lost;
  };
}

}  // namespace

Log::Log(int descriptor)
    : writer_(std::make_shared<BatchWriter>(log_output(descriptor), max_waiting_log_bytes)),
      events_(event_logger(
          [writer = writer_](std::string_view line) { writer->add(line, BatchWriter::Urgency::now); })) {}

void Log::event(Observer::Level level, std::string_view name, std::string_view message) {
  log_event(*events_, level, name, message);
}

}  // namespace backstop::observe
