#include <cstdint>
#include <cstdlib>

#include "backstop/config/load.hpp"
#include "backstop/config/url.hpp"
#include "backstop/core/text.hpp"

// Any bytes give an error that has a place, or settings that the rest of the program can rely on.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-naming)
  namespace config = backstop::config;
  const auto require = [](bool holds) { holds ? void() : std::abort(); };
  const auto settings =
      config::load({"f", {reinterpret_cast<const char*>(data), size}}, [](std::string_view name) {
        return backstop::contains(name, "_") && name.size() > 12 ? std::optional(std::to_string(name.size()))
                                                                 : std::nullopt;
      });
  if (!settings) {
    // The place is the file, or the environment variable that is at fault.
    const std::string& message = settings.error().message;
    const std::size_t name_end = message.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_");
    require(message.starts_with("f:") || (name_end > 0 && message.find(':') == name_end));
    return 0;
  }
  require(config::is_loopback(settings->listen) || !settings->clients.empty() || settings->allow_anonymous);
  for (const config::Provider& provider : settings->providers)
    require(config::parse_url(provider.base_url).has_value());
  for (const config::Client& client : settings->clients) require(!client.key.empty());
  for (const config::Route& route : settings->routes) {
    require(!route.chain.empty());
    for (const config::TargetGroup& group : route.chain) {
      require(!group.empty());
      for (const config::Target& target : group) {
        require(target.provider < settings->providers.size() && !target.model.empty() &&
                target.policy.attempts > 0);
      }
    }
  }
  require(!config::describe(*settings).empty());
  return 0;
}
