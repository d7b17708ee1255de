#include "backstop/policy/routing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "backstop/core/text.hpp"

namespace backstop::policy {
namespace {

using config::ProviderType;

ProviderType family_of(ProviderType type) {
  if (type == ProviderType::azure) return ProviderType::openai;
  return type == ProviderType::vertex ? ProviderType::gemini : type;
}

Target target_for(const config::Target& configured, std::string_view asked_for) {
  Target target{.provider = configured.provider,
                .model = configured.model,
                .configured_model = configured.model,
                .policy = &configured.policy};
  replace_all(target.model, "*", asked_for);
  return target;
}

Chain chain_of(const config::Route& route, std::string_view model, const std::function<double()>& random) {
  Chain chain{.route = route.name,
              .split = route.split ? &*route.split : nullptr,
              .named_exactly = route.name == model};
  chain.targets.reserve(route.chain.size());
  for (const config::TargetGroup& group : route.chain) {
    if (group.size() == 1) {
      chain.targets.push_back(target_for(group.front(), model));
      continue;
    }
    // A race of exponential clocks: each target comes first in proportion to its weight.
    std::vector<std::pair<double, const config::Target*>> race;
    for (const config::Target& target : group) {
      race.emplace_back(target.weight > 0 ? -std::log1p(-random()) / target.weight : HUGE_VAL, &target);
    }
    std::ranges::sort(race);
    for (const auto& [time, target] : race) chain.targets.push_back(target_for(*target, model));
  }
  return chain;
}

template <class Items>
std::string names_in(const Items& items) {
  std::string names;
  for (const auto& item : items) names.append(names.empty() ? "" : ", ").append(item.name);
  return names.empty() ? "none" : names;
}

}  // namespace

Chain direct_chain(const config::Settings& settings, std::size_t provider, std::string_view model) {
  return {.route = direct_route, .targets = {{provider, std::string(model), "*", &settings.defaults}}};
}

std::optional<std::size_t> own_provider(const config::Settings& settings, ProviderType type) {
  std::optional<std::size_t> best;
  int best_rank = 0;
  for (std::size_t i = 0; i < settings.providers.size(); ++i) {
    const config::Provider& provider = settings.providers[i];
    if (family_of(provider.type) != family_of(type)) continue;
    // OpenAI itself goes before a server that only speaks its dialect.
    const bool original = provider.vendor == "openai" || provider.name == "openai";
    const int rank = 1 + (provider.type == type ? 1 : 0) + (original ? 1 : 0);
    if (rank > best_rank) {
      best = i;
      best_rank = rank;
    }
  }
  return best;
}

Result<Chain> find_chain(const config::Settings& settings, std::string_view model, ProviderType own_type,
                         const std::function<double()>& random) {
  for (const config::Route& route : settings.routes) {
    if (route.name == model) return chain_of(route, model, random);
  }
  for (const config::Route& route : settings.routes) {
    if (matches_glob(route.name, model)) return chain_of(route, model, random);
  }
  if (const std::size_t slash = model.find('/');
      slash != std::string_view::npos && slash + 1 < model.size()) {
    for (std::size_t i = 0; i < settings.providers.size(); ++i) {
      if (settings.providers[i].name == model.substr(0, slash))
        return direct_chain(settings, i, model.substr(slash + 1));
    }
  }
  if (const auto own = own_provider(settings, own_type); own && settings.routes.empty()) {
    return direct_chain(settings, *own, model);
  }
  return Error{
      fmt::format("No route takes the model \"{}\". Routes: {}. Or ask for provider/model; providers: {}.",
                  excerpt(model, 200), names_in(settings.routes), names_in(settings.providers))};
}

Result<Chain> find_named_chain(const config::Settings& settings, std::string_view route,
                               std::string_view model, const std::function<double()>& random) {
  const auto found = std::ranges::find(settings.routes, route, &config::Route::name);
  if (found == settings.routes.end()) {
    return Error{fmt::format("The header x-backstop-route names no route: \"{}\". Routes: {}.",
                             excerpt(route, 200), names_in(settings.routes))};
  }
  Chain chain = chain_of(*found, model, random);
  chain.named_exactly = true;
  return chain;
}

}  // namespace backstop::policy
