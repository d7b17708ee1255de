#include "observe/outputs.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "observe/lines.hpp"

namespace backstop::observe {
namespace {

std::uint64_t count_lines(std::string_view lines) {
  return static_cast<std::uint64_t>(std::ranges::count(lines, '\n'));
}

// spdlog's console sinks hide write errors, and hold a stdio lock that would hang exit() on a blocked pipe.
class DescriptorSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  explicit DescriptorSink(int descriptor) : descriptor_(descriptor) {}
  std::uint64_t take_lost() { return std::exchange(lost_, 0); }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    std::string_view rest(message.payload.data(), message.payload.size());
    while (!rest.empty()) {
      const ssize_t written = ::write(descriptor_, rest.data(), rest.size());
      if (written >= 0) {
        rest.remove_prefix(static_cast<std::size_t>(written));
      } else if (errno == EAGAIN) {  // whoever shares the descriptor can make it non-blocking
        pollfd writable{.fd = descriptor_, .events = POLLOUT};
        ::poll(&writable, 1, -1);
      } else {
        lost_ += count_lines(rest);
        return;
      }
    }
  }
  void flush_() override {}

  int descriptor_;
  std::uint64_t lost_ = 0;
};

// Runs before spdlog opens the file, so that there is no moment at which others could open it too.
void create_private(const std::string& path) {
  struct stat found{};
  if (::lstat(path.c_str(), &found) == 0 && !S_ISREG(found.st_mode)) {
    throw std::runtime_error("it is not a regular file");
  }
  constexpr mode_t owner_only = 0600;
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, owner_only);
  const int error = descriptor < 0 || ::fchmod(descriptor, owner_only) != 0 ? errno : 0;
  if (descriptor >= 0) ::close(descriptor);
  if (error != 0) throw std::system_error(error, std::generic_category());
}

class CaptureFile {
 public:
  explicit CaptureFile(config::Capture capture) : capture_(std::move(capture)) {}

  std::optional<Error> append(std::string_view lines) {
    try {
      if (!sink_) open();
      // One by one, so that the file is rotated at its size and not a batch later.
      for (std::size_t end = 0; (end = lines.find('\n')) != std::string_view::npos;) {
        sink_->log({"", spdlog::level::info, {lines.data(), end}});
        lines.remove_prefix(end + 1);
      }
      sink_->flush();
      return std::nullopt;
    } catch (const std::exception& error) {
      sink_.reset();  // a failed rotation leaves it without a file
      return Error{fmt::format("cannot write the capture file {}: {}", capture_.file, error.what())};
    }
  }

 private:
  void open() {
    spdlog::file_event_handlers handlers;
    handlers.before_open = create_private;
    sink_ = std::make_unique<spdlog::sinks::rotating_file_sink_st>(capture_.file, capture_.max_size,
                                                                   capture_.keep, false, handlers);
    sink_->set_pattern("%v");
  }

  config::Capture capture_;
  std::unique_ptr<spdlog::sinks::sink> sink_;
};

}  // namespace

BatchWriter::Output log_output(int descriptor) {
  const auto sink = std::make_shared<DescriptorSink>(descriptor);
  const auto logger = std::make_shared<spdlog::logger>("backstop", sink);
  return [sink, logger](std::string_view lines, std::uint64_t dropped) {
    logger->log(spdlog::level::info, spdlog::string_view_t(lines.data(), lines.size()));
    const std::uint64_t lost = sink->take_lost();
    if (dropped > 0 && lost == 0) {
      const std::string notice =
          event_line(Observer::Level::warning, "log_dropped",
                     fmt::format("{} log lines were dropped because the log was not being read", dropped));
      logger->log(spdlog::level::warn, spdlog::string_view_t(notice));
      sink->take_lost();
    }
    return lost;
  };
}

Result<BatchWriter::Output> capture_output(const config::Capture& capture,
                                           std::function<void(std::string_view)> complain) {
  const auto file = std::make_shared<CaptureFile>(capture);
  if (auto error = file->append({})) return *std::move(error);
  return BatchWriter::Output([file, complain = std::move(complain), failing = false](
                                 std::string_view lines, std::uint64_t /*dropped*/) mutable {
    const auto error = file->append(lines);
    if (error && !failing) complain(error->message);
    failing = error.has_value();
    return failing ? count_lines(lines) : 0;
  });
}

}  // namespace backstop::observe
