#pragma once

#include <span>
#include <string_view>

#include "backstop/config/provider.hpp"
#include "backstop/config/url.hpp"

namespace backstop::config {

// What a provider's `type` can say.
struct Preset {
  std::string_view name;
  ProviderType type;
  std::string_view base_url;      // empty where other keys decide it
  std::string_view key_variable;  // read when neither a key nor an address is given
  ProviderTraits traits;
};

std::span<const Preset> presets();

// The hosted OpenAI-compatible service at this address, or null. `type: openai` is how people name any.
const Preset* preset_at(const Url& url);

}  // namespace backstop::config
