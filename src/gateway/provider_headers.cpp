#include "gateway/provider_headers.hpp"

#include <algorithm>
#include <ctime>

namespace backstop::gateway {

std::optional<Duration> retry_after_in(const net::Headers& headers) {
  if (const auto thousandfold = parse_duration(headers.get("retry-after-ms"))) return *thousandfold / 1000;
  const std::string value(headers.get("retry-after"));
  if (const auto seconds = parse_duration(value)) return seconds;
  std::tm date{};
  if (strptime(value.c_str(), "%a, %d %b %Y %H:%M:%S GMT", &date) == nullptr) return std::nullopt;
  constexpr std::time_t a_year = 365 * 86400;
  return std::chrono::seconds(std::clamp<std::time_t>(timegm(&date) - std::time(nullptr), 0, a_year));
}

std::string informative_lines(const net::Headers& headers) {
  std::string lines;
  for (std::size_t i = 0; i < headers.size(); ++i) {
    const auto [name, value] = headers[i];
    if (name == "x-request-id" || name == "request-id" || name == "openai-processing-ms" ||
        name.starts_with("x-ratelimit-") || name.starts_with("anthropic-ratelimit-")) {
      net::append_header(lines, name, value);
    }
  }
  return lines;
}

}  // namespace backstop::gateway
