#include "backstop/config/split.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>

#include <algorithm>
#include <array>

#include "backstop/core/text.hpp"
#include "sections.hpp"

namespace backstop::config {
namespace {

constexpr std::string_view path_punctuation = ".[]*'\" ";

// Takes .name or ['name'] off the start of `rest`, and gives the name. It is empty if neither is there.
std::string_view take_member_name(std::string_view& rest) {
  std::string_view name;
  if (rest.starts_with('.')) {
    name = rest.substr(1, rest.find_first_of(path_punctuation, 1) - 1);
    rest.remove_prefix(1 + name.size());
  } else if (rest.starts_with("['") || rest.starts_with("[\"")) {
    const std::size_t end = rest.find(std::string{rest[1], ']'}, 2);
    if (end == std::string_view::npos) return {};
    name = rest.substr(2, end - 2);
    rest.remove_prefix(end + 2);
  }
  return name;
}

JsonPath read_json_path(const Node& node, std::string_view text) {
  if (!text.starts_with('$'))
    refuse(node, "a path starts with $, as in $.results; $ alone is the whole value");
  JsonPath path;
  for (std::string_view rest = text.substr(1); !rest.empty();) {
    if (path.emplace_back(take_member_name(rest)).empty()) {
      refuse(node,
             "a path holds only the names of members, as in $.data.rows or $['lab results']; it has no "
             "index, * or filter, and ends at an array without [*]");
    }
  }
  return path;
}

JsonPath read_json_path(const Node& node) { return read_json_path(node, read_text(node)); }

std::string read_tag(const Node& node) {
  if (read_text(node).find_first_of("<>/=\"' ") != std::string::npos) {
    refuse(node, "expected the tag's name alone: for <item id=\"1\">...</item>, write item");
  }
  return node.text;
}

std::string read_line_pattern(const Node& node) {
  if (node.kind != Node::Kind::scalar || node.exact.empty()) {
    refuse(node, R"(expected a regular expression in quotes, such as '^\d+\. ')");
  }
  if (contains(node.exact, "\n")) refuse(node, "is matched against one line, so it cannot hold a line break");
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(node.exact.data()), node.exact.size(),
                                   PCRE2_UTF, &error, &offset, nullptr);
  if (code == nullptr) {
    std::array<PCRE2_UCHAR, 160> message{};
    pcre2_get_error_message(error, message.data(), message.size());
    refuse(node, fmt::format("is not a regular expression: {} at offset {}; put \\ before a character that "
                             "is meant literally",
                             reinterpret_cast<const char*>(message.data()), offset));
  }
  pcre2_code_free(code);
  return node.exact;
}

void read_item_form(const Node& node, Split& split) {
  if (node.text == "files") {
    split.items = ItemForm::files;
    return;
  }
  if (node.kind != Node::Kind::map || node.children.size() != 1) {
    refuse(node, "expected one of {tag: NAME}, {json: PATH}, {lines: PATTERN} and files");
  }
  read_fields(node, {{"tag",
                      [&](const Node& n) {
                        split.items = ItemForm::tag;
                        split.tag = read_tag(n);
                      }},
                     {"json",
                      [&](const Node& n) {
                        split.items = ItemForm::json;
                        split.items_path = read_json_path(n);
                      }},
                     {"lines",
                      [&](const Node& n) {
                        split.items = ItemForm::lines;
                        split.line_pattern = read_line_pattern(n);
                      }},
                     {"files", [](const Node& n) { refuse(n, "takes no value; write `items: files`"); }}});
}

// Whether one path is the other, or leads into it.
bool overlap(const JsonPath& a, const JsonPath& b) {
  const auto [in_a, in_b] = std::ranges::mismatch(a, b);
  return in_a == a.end() || in_b == b.end();
}

void read_merge_rules(const Node& map, Split& split) {
  for (const Node& member : members_of(map)) {
    MergeField field{read_json_path(member, member.key),
                     static_cast<MergeRule>(read_choice(member, merge_rule_names))};
    if (overlap(field.path, split.into)) {
      refuse(member, fmt::format("overlaps `into`, which is {}; `merge` is for the fields beside that array",
                                 format_path(split.into)));
    }
    for (const MergeField& earlier : split.merge) {
      if (overlap(field.path, earlier.path)) {
        refuse(member, fmt::format("overlaps the rule for {}; keep one", format_path(earlier.path)));
      }
    }
    split.merge.push_back(std::move(field));
  }
}

}  // namespace

std::string format_path(const JsonPath& path) {
  std::string text = "$";
  for (const std::string& name : path) {
    const bool plain = name.find_first_of(path_punctuation) == std::string::npos;
    text += plain ? "." + name : "['" + name + "']";
  }
  return text;
}

std::optional<Split> read_split(const Node& node) {
  if (node.kind == Node::Kind::scalar && is_off(node)) return std::nullopt;
  Split split;
  const auto read_into = [&](const Node& n) { split.into = read_json_path(n); };
  const auto require_into = [&] {
    require_key(node, "into", "the array in the answer, such as $.results, or $ if that is the answer");
  };
  read_fields(
      node,
      {{"items", [&](const Node& n) { read_item_form(n, split); }},
       {"into", read_into},
       {"key", [&](const Node& n) { split.key = read_json_path(n); }},
       {"merge",
        [&](const Node& n) {
          require_into();
          read_merge_rules(n, split);
        }},
       {"parallel", [&](const Node& n) { split.parallel = static_cast<int>(read_integer(n, 1, 1000)); }},
       {"calls", [&](const Node& n) { split.calls = static_cast<int>(read_integer(n, 2, 1'000'000)); }}});
  require_key(node, "items", "{tag: NAME}, {json: PATH}, {lines: PATTERN} or files");
  require_into();
  return split;
}

}  // namespace backstop::config
