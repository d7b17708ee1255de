#include "cost/price_file.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>

#include <algorithm>
#include <ctime>
#include <memory>
#include <stdexcept>

#include "backstop/core/json.hpp"
#include "backstop/core/text.hpp"

namespace backstop::cost {
namespace {

using Matcher = std::function<bool(std::string_view)>;

// Ends the reading of a file, from any depth.
[[noreturn]] void refuse(json::Value value, std::string_view expected) {
  throw std::invalid_argument(
      fmt::format("expected {}, found {}", expected, value.exists() ? excerpt(value.raw(), 80) : "nothing"));
}

Matcher read_regex(json::Value source, std::uint32_t options = 0) {
  if (!source.is_string()) refuse(source, "a regular expression");
  const std::string pattern(source.str());
  int error = 0;
  PCRE2_SIZE offset = 0;
  const std::shared_ptr<pcre2_code> code(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.c_str()),
                                                       pattern.size(), options, &error, &offset, nullptr),
                                         pcre2_code_free);
  if (!code) refuse(source, "a regular expression");
  return [code](std::string_view text) {
    const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> data(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    return pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0, 0, data.get(),
                       nullptr) >= 0;
  };
}

Matcher read_match(json::Value match) {
  const json::Value clause = match.size() > 0 ? *match.begin() : json::Value();
  const std::string_view kind = clause.key();
  if (clause.is_array() && (kind == "or" || kind == "and")) {
    std::vector<Matcher> parts;
    for (const json::Value part : clause) parts.push_back(read_match(part));
    return [parts = std::move(parts), any = kind == "or"](std::string_view name) {
      const auto holds = [&](const Matcher& part) { return part(name); };
      return any ? std::ranges::any_of(parts, holds) : std::ranges::all_of(parts, holds);
    };
  }
  if (kind == "regex") return read_regex(clause);
  if (clause.is_string()) {
    const std::string word = to_lower(clause.str());
    if (kind == "equals") return [word](std::string_view name) { return name == word; };
    if (kind == "starts_with") return [word](std::string_view name) { return name.starts_with(word); };
    if (kind == "ends_with") return [word](std::string_view name) { return name.ends_with(word); };
    if (kind == "contains") return [word](std::string_view name) { return contains(name, word); };
  }
  refuse(match, R"(a match such as {"equals": "NAME"})");
}

std::int64_t read_amount(json::Value dollars) {
  const double number = dollars.number().value_or(-1);
  if (number < 0) refuse(dollars, "a price of 0 or more");
  return picodollars_per_token(number);
}

std::optional<Rate> read_rate(json::Value price) {
  if (!price) return std::nullopt;
  if (!price.is_object()) return Rate{.picodollars = read_amount(price)};
  Rate rate{.picodollars = read_amount(price["base"])};
  for (const json::Value tier : price["tiers"]) {
    const auto start = tier["start"].integer();
    if (!start) refuse(tier, "a tier with a start");
    rate.tiers.push_back({.above_input_tokens = *start, .picodollars = read_amount(tier["price"])});
  }
  std::ranges::sort(rate.tiers, {}, &Rate::Tier::above_input_tokens);
  return rate;
}

// No prices at all mean a free model. Prices only in other units, such as hours of audio, give nothing.
std::optional<Rates> read_rates(json::Value prices) {
  if (!prices.is_object()) refuse(prices, "an object of prices");
  if (prices.size() > 0 && !prices["input_mtok"] && !prices["output_mtok"]) return std::nullopt;
  const json::Value per_thousand_calls = prices["requests_kcount"];
  return Rates{.input = read_rate(prices["input_mtok"]).value_or(Rate()),
               .cached_input = read_rate(prices["cache_read_mtok"]),
               .cache_write = read_rate(prices["cache_write_mtok"]),
               .cache_write_1h = read_rate(prices["cache_write_1h_mtok"]),
               .output = read_rate(prices["output_mtok"]).value_or(Rate()),
               .reasoning = read_rate(prices["output_reasoning_mtok"]),
               .per_call = {per_thousand_calls ? read_amount(per_thousand_calls) : 0}};
}

std::chrono::sys_days read_date(json::Value date) {
  std::tm parts{};
  if (::strptime(std::string(date.str()).c_str(), "%Y-%m-%d", &parts) == nullptr) refuse(date, "a date");
  return std::chrono::floor<std::chrono::days>(std::chrono::system_clock::from_time_t(::timegm(&parts)));
}

std::chrono::seconds read_time_of_day(json::Value time) {
  const std::string text(time.str());
  std::tm parts{};
  const char* zone = ::strptime(text.c_str(), "%H:%M:%S", &parts);
  if (zone == nullptr || (*zone != 0 && ::strptime(zone, "%z", &parts) == nullptr))
    refuse(time, "a time such as 16:30:00Z");
  const std::chrono::seconds utc(parts.tm_hour * 3600 + parts.tm_min * 60 + parts.tm_sec - parts.tm_gmtoff);
  return (utc + std::chrono::days(2)) % std::chrono::days(1);
}

std::optional<Price> read_price(json::Value prices) {
  if (!prices.is_array()) {
    auto rates = read_rates(prices);
    return rates ? std::optional(Price{{Tariff{.rates = std::move(*rates)}}}) : std::nullopt;
  }
  Price price;
  for (const json::Value entry : prices) {
    auto rates = read_rates(entry["prices"]);
    if (!rates) return std::nullopt;
    Tariff& tariff = price.tariffs.emplace_back(Tariff{.rates = std::move(*rates)});
    const json::Value when = entry["constraint"];
    if (when["start_date"]) tariff.from = read_date(when["start_date"]);
    if (when["start_time"])
      tariff.hours = {read_time_of_day(when["start_time"]), read_time_of_day(when["end_time"])};
    if (when && !tariff.from && !tariff.hours) return std::nullopt;  // a condition of a later format
  }
  return price.tariffs.empty() ? std::nullopt : std::optional(std::move(price));
}

void append_models(json::Value provider, PriceList& list) {
  for (const json::Value model : provider["models"]) {
    try {
      list.push_back({.matches = read_match(model["match"]), .price = read_price(model["prices"])});
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(
          fmt::format("{}/{}: {}", provider["id"].str(), model["id"].str(), error.what()));
    }
  }
}

json::Value provider_named(json::Value listed, std::string_view name) {
  const std::string id = to_lower(name);
  for (const json::Value provider : listed) {
    if (provider["id"].str() == id) return provider;
  }
  for (const json::Value provider : listed) {
    if (provider["provider_match"] && read_match(provider["provider_match"])(id)) return provider;
  }
  return {};
}

json::Value provider_for(json::Value listed, const config::Provider& ours) {
  for (const json::Value provider : listed) {
    const json::Value pattern = provider["api_pattern"];
    if (!pattern.str().empty() && read_regex(pattern, PCRE2_ANCHORED)(ours.base_url)) return provider;
  }
  if (ours.vendor != "compatible") return provider_named(listed, ours.vendor);
  // Behind an unknown address, its name in the config is the best guide. A gateway to OpenAI can have any.
  const json::Value named = provider_named(listed, ours.name);
  return named ? named : provider_named(listed, "openai");
}

// "gpt-5-20250807" as "gpt-5-2025-08-07".
std::string with_dashed_date(std::string name) {
  constexpr std::size_t digits = 8;
  const std::size_t dash = name.rfind("-20");
  if (dash == std::string::npos || name.size() - dash != digits + 1) return name;
  return name.insert(dash + 7, "-").insert(dash + 5, "-");
}

}  // namespace

Result<std::vector<PriceList>> read_price_file(std::string_view text,
                                               std::span<const config::Provider> providers) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  json::Document document;
  const auto root = document.parse(text);
  if (!root) return Error{"it is not JSON: " + root.error().message};
  const json::Value listed = root->is_object() ? (*root)["providers"] : *root;
  const auto is_provider = [](json::Value entry) {
    return entry["id"].is_string() && entry["models"].is_array();
  };
  if (!listed.is_array() || !std::all_of(listed.begin(), listed.end(), is_provider))
    return Error{
        "it is not in the genai-prices format, an array of providers that each have an id and models"};

  std::vector<PriceList> lists;
  try {
    for (const config::Provider& ours : providers) {
      PriceList& list = lists.emplace_back();
      const json::Value provider = provider_for(listed, ours);
      append_models(provider, list);
      for (const json::Value other : provider["fallback_model_providers"])
        append_models(provider_named(listed, other.str()), list);
    }
  } catch (const std::invalid_argument& error) {
    return Error{error.what()};
  }
  return lists;
}

const Price* find_listed(const PriceList& list, std::string_view model) {
  const std::string lower = to_lower(model);
  for (const std::string& name : {lower, with_dashed_date(lower)}) {
    for (const ListedModel& listed : list) {
      if (listed.matches(name)) return listed.price ? &*listed.price : nullptr;
    }
  }
  return nullptr;
}

}  // namespace backstop::cost
