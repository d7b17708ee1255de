#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backstop/provider/provider.hpp"

namespace backstop::provider {

// The headers of each call to one provider, but for a fetched token or a signature.
class HeaderLines {
 public:
  // `quota_project` is the Google project to bill, or empty.
  HeaderLines(const config::Provider& settings, std::string_view quota_project);

  std::string lines_for(const CallSpec& call) const;

 private:
  bool is_configured(std::string_view name) const;
  void add_key(std::string& lines, std::string_view key, bool as_bearer) const;
  void add_callers_key(std::string& lines, const CallSpec& call) const;
  void add_callers_headers(std::string& lines, const CallSpec& call) const;

  config::ProviderType type_;
  bool passthrough_;
  std::vector<std::string> configured_;  // names
  std::vector<std::string> fixed_;       // what every call has, for each of the provider's keys
};

}  // namespace backstop::provider
