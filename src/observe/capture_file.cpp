#include "observe/capture_file.hpp"

#include <fcntl.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace backstop::observe {
namespace {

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

Result<BatchWriter::Output> capture_output(const config::Capture& capture,
                                           std::function<void(std::string_view)> complain) {
  const auto file = std::make_shared<CaptureFile>(capture);
  if (auto error = file->append({})) return *std::move(error);
  return BatchWriter::Output([file, complain = std::move(complain), failing = false](
                                 std::string_view lines, std::uint64_t /*dropped*/) mutable {
    const auto error = file->append(lines);
    if (error && !failing) complain(error->message);
    failing = error.has_value();
    return failing ? static_cast<std::uint64_t>(std::ranges::count(lines, '\n')) : 0;
  });
}

}  // namespace backstop::observe
