#pragma once

#include <cstdint>
#include <string>
#include <vector>

// Notices that a file which the config names, such as a mounted key, has changed on disk.
namespace backstop::config {

// What tells one version of a file from the next. The numbers are 0 for a file that is missing.
struct FileStamp {
  std::string path;
  std::uint64_t inode = 0;
  std::int64_t size = 0;
  std::int64_t changed_ns = 0;

  bool operator==(const FileStamp&) const = default;
};

// Follows symbolic links, since Kubernetes rotates a Secret by swapping one.
FileStamp stamp_file(std::string path);

class FileWatch {
 public:
  // To be asked at intervals, with the stamps of the settings in force. True once for each change, when the
  // files have stayed the same since the call before: a file that is still being written is not ready.
  bool changed(const std::vector<FileStamp>& loaded);

 private:
  std::vector<FileStamp> seen_;
  bool reported_ = false;
};

}  // namespace backstop::config
