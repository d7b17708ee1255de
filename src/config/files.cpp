#include "files.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "values.hpp"

namespace backstop::config {

std::string Files::path(const Node& node) const {
  if (read_text(node).starts_with('{')) refuse(node, "expected the path of a file, not its contents");
  if (node.text.starts_with("~/")) refuse(node, "write ${HOME} in place of ~");
  return std::filesystem::path(config_file_).parent_path() / node.text;
}

std::string Files::watched_path(const Node& node) {
  watch(path(node));
  return stamps_.back().path;
}

std::string Files::place_of(const Node& node) const {
  return fmt::format("{}:{}: {}", config_file_, node.line, node.path);
}

}  // namespace backstop::config
