#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/config/settings.hpp"
#include "backstop/core/result.hpp"

namespace backstop::policy {

// One model at one provider, with the model that the request asked for put in.
struct Target {
  std::size_t provider = 0;
  std::string model;
  std::string_view configured_model;  // as the config spells it, * included
  const config::Policy* policy = nullptr;
};

// The targets for one request, in the order in which to try them. It points into the settings.
struct Chain {
  std::string_view route;
  const config::Split* split = nullptr;
  bool named_exactly = false;
  std::vector<Target> targets;
};

inline constexpr std::string_view direct_route = "(direct)";

// The provider that a caller's SDK would reach by itself: the first of that type, or else of its kin.
std::optional<std::size_t> own_provider(const config::Settings& settings, config::ProviderType type);

// `random` gives numbers in [0, 1), to order weighted groups. An error lists what could have been asked for.
Result<Chain> find_chain(const config::Settings& settings, std::string_view model,
                         config::ProviderType own_type, const std::function<double()>& random);
// The route of that name, whatever the model; a * in its targets stands for `model`.
Result<Chain> find_named_chain(const config::Settings& settings, std::string_view route,
                               std::string_view model, const std::function<double()>& random);
Chain direct_chain(const config::Settings& settings, std::size_t provider, std::string_view model);

}  // namespace backstop::policy
