#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/core/json.hpp"

namespace backstop::inspect {

// What a schema says about the array or string that is being written.
struct SizeVerdict {
  bool too_short = false;     // the schema asks for more
  bool within_most = false;   // it names a most, which has not been passed
  bool too_long = false;      // it cannot be valid any more
  bool free_strings = false;  // the items are strings of the model's own choosing
  bool unique_items = false;
};

// Follows JSON that is still being written, without checking it, to know where in the value its end lies.
class JsonPosition {
 public:
  // With `may_be_wrapped`, other text can come before the value; without, that shows it is not JSON.
  explicit JsonPosition(bool may_be_wrapped) : may_be_wrapped_(may_be_wrapped) {}

  void advance(std::string_view text);

  bool is_json() const { return stage_ == Stage::inside || stage_ == Stage::after; }
  bool in_string() const { return in_string_; }
  // In a value, and in none of its strings.
  bool in_structure() const { return stage_ == Stage::inside && !in_string_; }
  std::size_t string_start() const { return string_start_; }

  SizeVerdict judge_string(json::Value schema) const;
  // For the innermost open array that began by the offset `by`, if there is one.
  std::optional<SizeVerdict> judge_array(json::Value schema, std::size_t by) const;

 private:
  enum class Stage { before, inside, after, not_json };
  struct Level {
    bool is_array = false;
    bool expects_key = false;
    std::size_t start = 0;
    std::size_t commas = 0;
    std::string key;
  };
  class Candidates;

  std::size_t read_string(std::string_view text);
  void read_structure(char c);
  void read_outside(char c);
  Candidates schemas_at(json::Value schema, std::size_t depth) const;

  bool may_be_wrapped_;
  Stage stage_ = Stage::before;
  bool in_string_ = false;
  bool escaped_ = false;
  std::size_t offset_ = 0;
  std::size_t string_start_ = 0;
  std::vector<Level> levels_;
  std::size_t untracked_levels_ = 0;
};

}  // namespace backstop::inspect
