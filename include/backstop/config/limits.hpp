#pragma once

#include <cstdint>
#include <optional>
#include <string>

// Rate limits, budgets, and the store in which they are counted.
namespace backstop::config {

// The `limits` of a provider or a client. What is unset has no limit.
struct RateLimits {
  std::optional<std::int64_t> requests_per_minute;
  std::optional<std::int64_t> tokens_per_minute;
  std::optional<std::int64_t> concurrent;

  bool any() const { return requests_per_minute || tokens_per_minute || concurrent; }
  bool operator==(const RateLimits&) const = default;
};

enum class Period { hour, day, month };  // of the calendar, in UTC

// At least one of the two amounts is set. With both, whichever runs out first ends the spending.
struct Budget {
  std::optional<std::int64_t> micro_usd;  // the key `usd`, in millionths of a dollar
  std::optional<std::int64_t> tokens;
  Period per = Period::month;
  std::string place;  // the file, line and key, with which a message about it starts
};

// Valkey or Redis.
struct StoreServer {
  std::string host;  // without brackets
  std::uint16_t port = 6379;
  bool tls = false;
  std::string user;
  std::string password;
  int database = 0;
  std::string ca_file;

  bool operator==(const StoreServer&) const = default;
};

enum class OnOutage { allow, refuse };

// A file, a server, or neither.
struct Store {
  std::string file;
  std::optional<StoreServer> server;
  OnOutage on_outage = OnOutage::allow;

  bool exists() const { return !file.empty() || server; }
  bool operator==(const Store&) const = default;
};

}  // namespace backstop::config
