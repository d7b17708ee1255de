#pragma once

#include <string>
#include <vector>

#include "backstop/config/file_watch.hpp"
#include "document.hpp"

namespace backstop::config {

// The config file, and the files that it names.
class Files {
 public:
  explicit Files(std::string config_file) : config_file_(std::move(config_file)) {}

  // A relative path starts at the folder of the config file.
  std::string path(const Node& node) const;
  // The same, for a file that is read at load, so that a change to it calls for another.
  std::string watched_path(const Node& node);
  void watch(std::string path) { stamps_.push_back(stamp_file(std::move(path))); }
  const std::vector<FileStamp>& stamps() const { return stamps_; }

  // How a message about `node` starts, such as "backstop.yaml:3: budget".
  std::string place_of(const Node& node) const;

 private:
  std::string config_file_;
  std::vector<FileStamp> stamps_;
};

}  // namespace backstop::config
