// Any price file is read or refused, and no price in it is negative.
#include <cstdint>
#include <cstdlib>

#include "cost/price_file.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace backstop;
  const std::vector<config::Provider> providers{
      {.name = "p", .vendor = "compatible", .base_url = "https://h"}};
  const auto lists = cost::read_price_file({reinterpret_cast<const char*>(data), size}, providers);
  if (!lists) return 0;
  for (const cost::ListedModel& model : lists->front()) {
    model.matches("gpt-5");
    const cost::Tokens tokens{.input = 300'000, .cached_input = 1000, .output = 50};
    if (model.price && cost_of(tokens, *model.price, {}).nanodollars < 0) std::abort();
  }
  return 0;
}
