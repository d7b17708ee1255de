#include "backstop/cost/prices.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "backstop/core/file.hpp"
#include "backstop/core/text.hpp"
#include "backstop/cost/coverage.hpp"
#include "cost/price_file.hpp"

namespace backstop::cost {
namespace {

constexpr std::size_t most_models_remembered = 1024;  // for each provider; callers can choose the names

struct NameHash : std::hash<std::string_view> {
  using is_transparent = void;
};

Price price_from(const config::Price& written) {
  const auto rate = [](double dollars) { return Rate{.picodollars = picodollars_per_token(dollars)}; };
  const auto optional_rate = [&](std::optional<double> dollars) {
    return dollars ? std::optional(rate(*dollars)) : std::nullopt;
  };
  return {{Tariff{.rates = {.input = rate(written.input),
                            .cached_input = optional_rate(written.cached_input),
                            .cache_write = optional_rate(written.cache_write),
                            .cache_write_1h = optional_rate(written.cache_write_1h),
                            .output = rate(written.output)}}}};
}

Result<std::vector<PriceList>> listed_prices(const config::Settings& settings) {
  if (settings.prices_file.empty()) return std::vector<PriceList>(settings.providers.size());
  const auto text = read_file(settings.prices_file);
  if (!text) return Error{"prices_file: " + text.error().message};
  auto lists = read_price_file(*text, settings.providers);
  if (!lists) return Error{fmt::format("prices_file {}: {}", settings.prices_file, lists.error().message)};
  return lists;
}

}  // namespace

struct PriceBook::Contents {
  struct Provider {
    std::string name;
    PriceList listed;
    std::unordered_map<std::string, const Price*, NameHash, std::equal_to<>> remembered;
  };
  std::vector<std::pair<std::string, Price>> by_pattern;
  std::vector<Provider> providers;
  std::mutex remembered_mutex;

  // Of the patterns that match, the most specific wins.
  const Price* search(const Provider& provider, std::string_view model) const {
    const std::string target = fmt::format("{}/{}", provider.name, model);
    const Price* best = nullptr;
    std::ptrdiff_t most_spelled_out = -1;
    for (const auto& [pattern, price] : by_pattern) {
      if (pattern == target) return &price;
      const std::ptrdiff_t spelled_out = std::ssize(pattern) - std::ranges::count(pattern, '*');
      if (spelled_out <= most_spelled_out || !matches_glob(pattern, target)) continue;
      best = &price;
      most_spelled_out = spelled_out;
    }
    return best != nullptr ? best : find_listed(provider.listed, model);
  }
};

Result<PriceBook> PriceBook::load(const config::Settings& settings) {
  auto lists = listed_prices(settings);
  if (!lists) return lists.error();
  PriceBook book;
  if (!settings.prices.empty() || !settings.prices_file.empty()) {
    book.contents_ = std::make_shared<Contents>();
    for (const config::Price& written : settings.prices)
      book.contents_->by_pattern.emplace_back(written.pattern, price_from(written));
    for (std::size_t at = 0; at < lists->size(); ++at)
      book.contents_->providers.push_back(
          {.name = settings.providers[at].name, .listed = std::move((*lists)[at])});
  }
  if (auto error = check_budgets_are_priced(settings, book)) return *error;
  return book;
}

const Price* PriceBook::find(std::size_t provider, std::string_view model) const {
  if (empty() || model.empty()) return nullptr;
  Contents::Provider& known = contents_->providers.at(provider);
  const std::lock_guard lock(contents_->remembered_mutex);
  if (const auto found = known.remembered.find(model); found != known.remembered.end()) return found->second;
  if (known.remembered.size() == most_models_remembered) known.remembered.clear();
  return known.remembered.emplace(model, contents_->search(known, model)).first->second;
}

}  // namespace backstop::cost
