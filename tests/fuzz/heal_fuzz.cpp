#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "backstop/schema/check.hpp"

// What is delivered is JSON, needs no further healing, and spells a number as the model did. No
// prefix of an object or an array is delivered.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {  // NOLINT(*-naming)
  using namespace backstop;
  const auto require = [](bool holds) { holds ? void() : std::abort(); };
  const auto is_delivered = [](const schema::Verdict& verdict) {
    return verdict.status == schema::Verdict::Status::valid;
  };
  const std::string_view output(reinterpret_cast<const char*>(data), size);
  const schema::Verdict verdict = schema::check(output, nullptr, nullptr);
  require(is_delivered(verdict) == verdict.violations.empty());
  if (!is_delivered(verdict)) return 0;

  json::Document document;
  const auto value = document.parse(verdict.replacement.value_or(std::string(output)));
  require(value.has_value() && verdict.healed == verdict.replacement.has_value());
  require(!schema::check(value->raw(), nullptr, nullptr).healed || value->is_string());
  if (value->is_number()) require(output.find(value->raw()) != std::string_view::npos);
  if (!value->is_object() && !value->is_array()) return 0;
  for (std::size_t length = 1; length < std::min<std::size_t>(value->raw().size(), 64); ++length) {
    for (const std::string before : {"", "Here:\n```json\n"}) {
      require(!is_delivered(
          schema::check(before + std::string(value->raw().substr(0, length)), nullptr, nullptr)));
    }
  }
  return 0;
}
