#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backstop/config/file_watch.hpp"
#include "backstop/config/limits.hpp"
#include "backstop/config/observability.hpp"
#include "backstop/config/policy.hpp"
#include "backstop/config/provider.hpp"
#include "backstop/config/split.hpp"
#include "backstop/core/time.hpp"

// The configuration as typed values. The initializers are the built-in defaults.
namespace backstop::config {

struct Target {
  std::size_t provider = 0;  // in Settings::providers
  std::string model;         // a * stands for the model asked for
  double weight = 1;
  Policy policy;  // resolved: defaults, then the route, then the target
};

// Targets that are tried in an order drawn by weight for each request. Most groups have one.
using TargetGroup = std::vector<Target>;

struct Route {
  std::string name;  // or pattern
  std::vector<TargetGroup> chain;
  Policy policy;
  std::optional<Split> split;
};

struct Client {
  std::string name;
  std::string key;
  std::vector<std::string> routes;  // route names; empty allows everything
  RateLimits limits;
  std::optional<Budget> budget;
};

struct Limits {
  std::size_t body = 64 * 1024 * 1024;
  std::size_t headers = 64 * 1024;
  std::size_t nesting = 256;
  std::size_t reply = 128 * 1024 * 1024;
  std::size_t event = 32 * 1024 * 1024;
  std::size_t connections = 20000;
  std::size_t bytes_in_flight = 1024 * 1024 * 1024;
  Duration slow_client = std::chrono::seconds(60);  // to send a head, or without sending or reading a body
  Duration idle_connection = std::chrono::minutes(10);
  Duration drain = std::chrono::seconds(25);
};

struct Address {
  std::string host = "127.0.0.1";  // an IP address, without brackets
  std::uint16_t port = 8080;       // 0 picks a free one
  bool operator==(const Address&) const = default;
};

struct Settings {
  Address listen;
  std::size_t threads = 0;  // 0: the CPUs the process may use
  std::vector<Provider> providers;
  Policy defaults;
  std::vector<Route> routes;  // in file order
  std::vector<Client> clients;
  bool allow_anonymous = false;
  std::vector<std::string> allowed_hosts;    // without keys: Host names to accept besides loopback's
  std::vector<std::string> allowed_origins;  // web pages that may call
  double retry_budget = 0.2;                 // retries to a provider, as a share of first attempts
  Limits limits;
  RateLimits rate_limits;  // for all traffic; also written under `limits`
  Capture capture;
  Store store;
  std::optional<Budget> budget;  // for all traffic
  std::vector<Price> prices;     // in file order
  std::string prices_file;       // in the genai-prices format; empty: none
  Otel otel;
  std::vector<FileStamp> files;  // that were read for these settings; a change to one calls for a reload
};

}  // namespace backstop::config
