#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

// Prices, traces and captured failures.
namespace backstop::config {

// One entry of `prices`, in dollars for a million tokens.
struct Price {
  std::string pattern;  // of provider/model, with the provider's name in the config; * matches anything
  double input = 0;
  double output = 0;
  std::optional<double> cached_input;
  std::optional<double> cache_write;
  std::optional<double> cache_write_1h;
};

// From the key `otel`, or else OpenTelemetry's standard variables.
struct Otel {
  std::string traces_url;  // complete, with /v1/traces; empty: off
  std::vector<std::pair<std::string, std::string>> headers;
  bool content = false;  // whether prompts and outputs are exported
  std::string service_name = "backstop";
  std::vector<std::pair<std::string, std::string>> resource_attributes;
  std::string ca_file;

  bool operator==(const Otel&) const = default;
};

struct Capture {
  std::string file;  // empty: off
  std::size_t max_size = 64 * 1024 * 1024;
  std::size_t keep = 3;
  bool requests = false;  // whether the failed request is kept too, for `backstop replay`
};

}  // namespace backstop::config
