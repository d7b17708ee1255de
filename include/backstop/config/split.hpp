#pragma once

#include <optional>
#include <string>
#include <vector>

// A route's `split`: where a batch's items are, and how the answers to its parts are merged.
namespace backstop::config {

// The member names of a path such as $.data.rows. It is empty for $ itself.
using JsonPath = std::vector<std::string>;

// As the config spells it, for messages.
std::string format_path(const JsonPath& path);

enum class ItemForm { tag, json, lines, files };
enum class MergeRule { first, join, sum, concat };

struct MergeField {
  JsonPath path;  // in the answer
  MergeRule rule = MergeRule::first;
};

struct Split {
  ItemForm items = ItemForm::tag;
  std::string tag;              // for `tag`: the element's name
  JsonPath items_path;          // for `json`: the array, within a JSON value in the text
  std::string line_pattern;     // for `lines`: a regular expression that PCRE2 compiles as UTF-8
  JsonPath into;                // the array in the answer
  std::optional<JsonPath> key;  // within one result
  std::vector<MergeField> merge;
  int parallel = 4;
  int calls = 64;
};

}  // namespace backstop::config
