#include "backstop/observe/captured.hpp"

#include <fmt/format.h>
#include <spdlog/sinks/rotating_file_sink.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "backstop/core/json.hpp"
#include "backstop/core/text.hpp"

namespace backstop::observe {
namespace {

std::vector<std::string> oldest_first(const std::string& file) {
  std::vector<std::string> files{file};
  for (std::error_code ignored;;) {
    std::string older = spdlog::sinks::rotating_file_sink_st::calc_filename(file, files.size());
    if (!std::filesystem::exists(older, ignored)) return files;
    files.insert(files.begin(), std::move(older));
  }
}

RequestCopy read_copy(json::Value request) {
  RequestCopy copy{.path = std::string(request["path"].str()), .body = std::string(request["body"].str())};
  for (const json::Value header : request["headers"])
    copy.headers.emplace_back(header.at(0).str(), header.at(1).str());
  return copy;
}

}  // namespace

Result<Captured> find_captured(const std::string& file, std::string_view id) {
  Captured found;
  json::Document document;
  for (const std::string& path : oldest_first(file)) {
    std::ifstream lines(path);
    if (!lines) return Error{fmt::format("cannot read {}: {}", path, std::generic_category().message(errno))};
    for (std::string line; std::getline(lines, line);) {
      // A kill can leave half a line, which is passed over.
      const std::size_t start = line.find('{');
      if (start == std::string::npos || !contains(line, id) || !document.parse(line.erase(0, start)))
        continue;
      const json::Value attempt = document.root();
      if (attempt["id"].str() != id) continue;
      if (attempt["version"].integer().value_or(1) > capture_format_version)
        return Error{fmt::format("{} was written by a later version of Backstop", path)};
      if (attempt["request"]) found.request = read_copy(attempt["request"]);
      found.route = attempt["route"].str();
      found.attempts.push_back(std::move(line));
    }
  }
  if (found.attempts.empty()) {
    return Error{
        fmt::format("{} has no request \"{}\". Only requests with a failed attempt are captured, under "
                    "their x-backstop-request-id.",
                    file, excerpt(id, 100))};
  }
  return found;
}

}  // namespace backstop::observe
