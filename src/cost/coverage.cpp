#include "backstop/cost/coverage.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backstop/core/text.hpp"

namespace backstop::cost {
namespace {

std::optional<std::string> unpriced_in_route(const config::Route& route, const config::Settings& settings,
                                             const PriceBook& prices) {
  for (const config::TargetGroup& group : route.chain) {
    for (const config::Target& target : group) {
      // A * that is left stands for many models. A pattern of `prices` covers it by matching it as it is.
      std::string model = target.model;
      replace_all(model, "*", route.name);
      if (contains(model, "*") && !settings.prices_file.empty()) continue;
      if (prices.find(target.provider, model) == nullptr)
        return settings.providers[target.provider].name + '/' + model;
    }
  }
  return std::nullopt;
}

// Without routes, callers name every model, so all that can be seen is a provider with no price at all.
std::optional<std::string> unpriced_provider(const config::Settings& settings) {
  if (!settings.prices_file.empty()) return std::nullopt;
  for (const config::Provider& provider : settings.providers) {
    const auto applies = [&](const config::Price& price) {
      return matches_glob(price.pattern.substr(0, price.pattern.find('/')), provider.name);
    };
    if (std::ranges::none_of(settings.prices, applies)) return provider.name + "/*";
  }
  return std::nullopt;
}

// `allowed_routes` is empty where all are.
std::optional<Error> check_budget(const std::optional<config::Budget>& budget,
                                  const std::vector<std::string>& allowed_routes,
                                  const config::Settings& settings, const PriceBook& prices) {
  if (!budget || !budget->micro_usd) return std::nullopt;
  auto unpriced = settings.routes.empty() ? unpriced_provider(settings) : std::nullopt;
  for (const config::Route& route : settings.routes) {
    const bool allowed = allowed_routes.empty() || std::ranges::count(allowed_routes, route.name) != 0;
    if (allowed && !unpriced) unpriced = unpriced_in_route(route, settings, prices);
  }
  if (!unpriced) return std::nullopt;
  return Error{fmt::format(
      "{0}: a budget in dollars needs a price for every target, and {1} has none; add `prices: {{\"{1}\": "
      "{{input: DOLLARS, output: DOLLARS}}}}` for a million tokens, or a `prices_file` that has it, or count "
      "`tokens`",
      budget->place, *unpriced)};
}

}  // namespace

std::optional<Error> check_budgets_are_priced(const config::Settings& settings, const PriceBook& prices) {
  for (const config::Client& client : settings.clients) {
    if (auto error = check_budget(client.budget, client.routes, settings, prices)) return error;
  }
  return check_budget(settings.budget, {}, settings, prices);
}

}  // namespace backstop::cost
