#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/config/settings.hpp"
#include "backstop/core/result.hpp"
#include "cost/price.hpp"

// Reads the format of pydantic's genai-prices: providers, each with models that are matched by name.
namespace backstop::cost {

struct ListedModel {
  std::function<bool(std::string_view)> matches;  // a name in lower case
  std::optional<Price> price;                     // empty if it is not sold by the token
};
using PriceList = std::vector<ListedModel>;

// The list of each of `providers`, which is empty where the file does not know the provider.
Result<std::vector<PriceList>> read_price_file(std::string_view text,
                                               std::span<const config::Provider> providers);

const Price* find_listed(const PriceList& list, std::string_view model);

}  // namespace backstop::cost
