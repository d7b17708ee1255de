#pragma once

#include <optional>
#include <string_view>

#include "backstop/config/settings.hpp"
#include "backstop/core/result.hpp"

namespace backstop::policy {

// Whether `watch` or `hold` is in force for a request.
inline bool applies(config::When when, bool structured) {
  return when == config::When::always || (when == config::When::structured && structured);
}

// What a request's headers change for that one call.
class Overrides {
 public:
  // Takes note of a header, if it is one of these. `name` is in lower case.
  std::optional<Error> read(std::string_view name, std::string_view value);

  void apply(config::Policy& policy, bool caller_streams) const;

  // How long the caller's SDK waits for a reply to begin, if it has said so.
  std::optional<Duration> sdk_deadline() const { return sdk_deadline_; }
  // A little less, so that the SDK gets Backstop's error and does not retry on a timeout of its own.
  std::optional<Duration> patience() const;

  std::string_view route() const { return route_; }  // empty if the model is to choose it
  // Equal for requests whose headers ask for the same.
  std::size_t hash() const { return hash_; }

 private:
  std::string route_;
  std::size_t hash_ = 0;
  std::optional<Duration> total_;
  std::optional<Duration> attempt_;
  std::optional<Duration> sdk_deadline_;
  std::optional<std::int64_t> attempts_;
  std::optional<bool> validate_;
  std::optional<config::When> hold_;
};

}  // namespace backstop::policy
