#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/config/settings.hpp"
#include "backstop/core/result.hpp"

namespace backstop::config {

using Environment = std::function<std::optional<std::string>(std::string_view name)>;

// The variable's value, trimmed; empty if it is not set.
std::string variable(const Environment& environment, std::string_view name);

struct Source {
  std::string file_name;              // for messages; empty if there is no file
  std::string text;                   // without a file, providers come from the environment
  std::optional<std::string> listen;  // from the command line, which wins over the file
  // What memory can hold of requests, or of one reply. The defaults of `limits` are no larger.
  std::size_t room = std::numeric_limits<std::size_t>::max();
  // How many callers the process has descriptors for. The default of `limits.connections` is no larger.
  std::size_t connections = std::numeric_limits<std::size_t>::max();
};

// An error names the file, the line, the key and the way out.
Result<Settings> load(const Source& source, const Environment& environment);

// Where a server that was started from `source` listens. It needs no key, and takes a bad file for none,
// since the server keeps running when its file goes bad.
Result<Address> listen_address(const Source& source, const Environment& environment);

// Each route's resolved chain, for people. Holds no secret.
std::string describe(const Settings& settings);

// Every key and token in the settings, so that they can be struck from what a provider says.
std::vector<std::string> secrets_of(const Settings& settings);

bool is_loopback(const Address& address);

}  // namespace backstop::config
