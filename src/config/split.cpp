#include "backstop/config/split.hpp"

namespace backstop::config {

std::string format_path(const JsonPath& path) {
  std::string text = "$";
  for (const std::string& name : path) text += "." + name;
  return text;
}

}  // namespace backstop::config
