#include "backstop/config/file_watch.hpp"

#include <sys/stat.h>

#include <utility>

namespace backstop::config {

FileStamp stamp_file(std::string path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return {std::move(path)};
  return {.path = std::move(path),
          .inode = status.st_ino,
          .size = status.st_size,
          .changed_ns = status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec};
}

bool FileWatch::changed(const std::vector<FileStamp>& loaded) {
  std::vector<FileStamp> current;
  current.reserve(loaded.size());
  for (const FileStamp& file : loaded) current.push_back(stamp_file(file.path));
  if (current != seen_) {
    seen_ = std::move(current);
    reported_ = false;
    return false;
  }
  return current != loaded && !std::exchange(reported_, true);
}

}  // namespace backstop::config
