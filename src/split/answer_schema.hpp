#pragma once

#include <optional>
#include <vector>

#include "backstop/config/split.hpp"
#include "backstop/core/json_splice.hpp"

// Reads a schema where it stands in the request, as JSON Schema or in Gemini's typed form.
namespace backstop::split {

// The bounds on the length of an array in the answer.
class LengthBounds {
 public:
  // Nothing if the schema has no array there.
  static std::optional<LengthBounds> at(json::Value schema, const config::JsonPath& path);

  std::optional<std::size_t> fixed() const { return least_ > 0 && least_ == most_ ? most_ : std::nullopt; }
  // Each is for a part with `part` of a batch's `whole` items.
  void fit(std::size_t part, std::size_t whole, json::Splice& edits) const;
  bool allow(std::size_t length, std::size_t part, std::size_t whole) const;

 private:
  std::optional<std::size_t> share(std::size_t bound, std::size_t part, std::size_t whole) const;

  std::vector<json::Value> minimums_;
  std::vector<json::Value> maximums_;
  std::size_t least_ = 0;
  std::optional<std::size_t> most_;
};

// A field that the schema requires, and that the settings do not say how to merge.
std::optional<config::JsonPath> field_without_rule(json::Value schema, const config::Split& settings);

}  // namespace backstop::split
