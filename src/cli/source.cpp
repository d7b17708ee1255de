#include "cli/source.hpp"

#include <cstdlib>

#include "backstop/core/file.hpp"

namespace backstop::cli {

std::optional<std::string> process_environment(std::string_view name) {
  const char* value = std::getenv(std::string(name).c_str());
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

Result<config::Source> with_text(config::Source source) {
  if (source.file_name.empty() || !source.text.empty()) return source;
  auto text = read_file(source.file_name);
  if (!text) return text.error();
  source.text = std::move(*text);
  return source;
}

Result<config::Settings> settings_from(const config::Source& source) {
  const auto whole = with_text(source);
  return whole ? config::load(*whole, process_environment) : whole.error();
}

}  // namespace backstop::cli
