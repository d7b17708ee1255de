#include "inspect/loop_position.hpp"

#include <algorithm>

#include "backstop/core/text.hpp"

namespace backstop::inspect {
namespace {

constexpr std::size_t most_tracked_levels = 16;
constexpr std::size_t longest_tracked_key = 64;
constexpr std::size_t most_candidates = 32;

// Gemini's typed schemas can spell a count as a string.
std::optional<std::size_t> count_in(json::Value value) {
  const auto count = value.is_string() ? parse_integer(value.str()) : value.integer();
  if (!count || *count < 0) return std::nullopt;
  return static_cast<std::size_t>(*count);
}

json::Value follow_pointer(json::Value root, std::string_view reference) {
  if (!reference.starts_with('#')) return {};
  for (std::size_t slash = reference.find('/'); slash != std::string_view::npos;) {
    const std::size_t next = reference.find('/', slash + 1);
    root = root[reference.substr(slash + 1, next - slash - 1)];
    slash = next;
  }
  return root;
}

}  // namespace

// The schemas that may apply to one place. Any of them can allow a run, but none can forbid it once a union
// has been passed, since the value may belong to another branch.
class JsonPosition::Candidates {
 public:
  explicit Candidates(json::Value root) : root_(root) { add(root); }

  void descend(const Level& level) {
    const std::vector<json::Value> parents = std::move(schemas_);
    schemas_.clear();
    for (const json::Value parent : parents) {
      if (parent["prefixItems"] || parent["patternProperties"]) certain_ = false;
      const json::Value child = level.is_array ? parent["items"] : parent["properties"][level.key];
      add(child || level.is_array ? child : parent["additionalProperties"]);
    }
  }

  // The size lies between `least` and `most`.
  SizeVerdict judge(std::string_view minimum, std::string_view maximum, std::size_t least,
                    std::size_t most) const {
    SizeVerdict verdict;
    for (const json::Value schema : schemas_) {
      verdict.too_short |= least <= count_in(schema[minimum]).value_or(0);
      verdict.unique_items |= certain_ && schema["uniqueItems"].is_true();
      if (const auto bound = count_in(schema[maximum])) {
        verdict.within_most |= most <= *bound;
        verdict.too_long |= certain_ && least > *bound;
      }
    }
    return verdict;
  }

  bool are_free_strings() const {
    const auto is_string = [](json::Value schema) {
      return equals_ignoring_case(schema["type"].str(), "string");
    };
    const auto is_listed = [](json::Value schema) { return schema["enum"] || schema["const"]; };
    return std::ranges::any_of(schemas_, is_string) && std::ranges::none_of(schemas_, is_listed);
  }

 private:
  void add(json::Value schema) {
    // The bound also ends reference cycles.
    if (!schema.is_object() || schemas_.size() == most_candidates) return;
    schemas_.push_back(schema);
    add(follow_pointer(root_, schema["$ref"].str()));
    for (const json::Value part : schema["allOf"]) add(part);
    for (const json::Value branches : {schema["anyOf"], schema["oneOf"]}) {
      int real_branches = 0;
      for (const json::Value branch : branches) {
        if (branch["type"].str() != "null" && ++real_branches > 1) certain_ = false;
        add(branch);
      }
    }
  }

  json::Value root_;
  std::vector<json::Value> schemas_;
  bool certain_ = true;
};

void JsonPosition::advance(std::string_view text) {
  while (!text.empty() && stage_ != Stage::not_json) {
    std::size_t used = 1;
    if (in_string_) {
      used = read_string(text);
    } else if (stage_ == Stage::inside) {
      read_structure(text.front());
    } else {
      read_outside(text.front());
    }
    offset_ += used;
    text.remove_prefix(used);
  }
}

std::size_t JsonPosition::read_string(std::string_view text) {
  std::size_t size = 0;
  for (; size < text.size() && (escaped_ || text[size] != '"'); ++size) {
    escaped_ = !escaped_ && text[size] == '\\';
  }
  if (Level& level = levels_.back(); level.expects_key) {
    level.key.append(text.substr(0, std::min(size, longest_tracked_key - level.key.size())));
  }
  in_string_ = size == text.size();
  return in_string_ ? size : size + 1;
}

void JsonPosition::read_structure(char c) {
  if (c == '"') {
    in_string_ = true;
    string_start_ = offset_ + 1;
  } else if (c == '[' || c == '{') {
    if (levels_.size() == most_tracked_levels) {
      ++untracked_levels_;
    } else {
      levels_.push_back({.is_array = c == '[', .expects_key = c == '{', .start = offset_});
    }
  } else if (untracked_levels_ > 0) {
    if (c == ']' || c == '}') --untracked_levels_;
  } else if (c == ']' || c == '}') {
    levels_.pop_back();
    if (levels_.empty()) stage_ = Stage::after;
  } else if (c == ':') {
    levels_.back().expects_key = false;
  } else if (c == ',') {
    Level& level = levels_.back();
    ++level.commas;
    level.expects_key = !level.is_array;
    level.key.clear();
  }
}

void JsonPosition::read_outside(char c) {
  if (c == '[' || c == '{') {
    stage_ = Stage::inside;
    read_structure(c);
  } else if (!may_be_wrapped_ && static_cast<unsigned char>(c) > ' ') {
    stage_ = Stage::not_json;
  }
}

JsonPosition::Candidates JsonPosition::schemas_at(json::Value schema, std::size_t depth) const {
  Candidates candidates(schema);
  for (std::size_t i = 0; i < depth; ++i) candidates.descend(levels_[i]);
  return candidates;
}

SizeVerdict JsonPosition::judge_string(json::Value schema) const {
  if (!in_string_ || untracked_levels_ > 0 || levels_.back().expects_key) return {};
  // Only bytes are counted, and an escape takes six of them.
  const std::size_t bytes = offset_ - string_start_;
  return schemas_at(schema, levels_.size()).judge("minLength", "maxLength", bytes / 6 + 1, bytes);
}

std::optional<SizeVerdict> JsonPosition::judge_array(json::Value schema, std::size_t by) const {
  for (std::size_t depth = levels_.size(); depth-- > 0;) {
    const Level& level = levels_[depth];
    if (level.start > by) continue;
    if (!level.is_array) break;
    Candidates candidates = schemas_at(schema, depth);
    SizeVerdict verdict = candidates.judge("minItems", "maxItems", level.commas + 1, level.commas + 1);
    candidates.descend(level);
    verdict.free_strings = candidates.are_free_strings();
    return verdict;
  }
  return std::nullopt;
}

}  // namespace backstop::inspect
