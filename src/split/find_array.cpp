#include <fmt/format.h>

#include "backstop/core/text.hpp"
#include "split/finders.hpp"
#include "split/path.hpp"

namespace backstop::split {
namespace {

// Whether the bracket at the start of `text` opens data, be it Python's, and not an aside such as [sic].
bool opens_data(std::string_view text) {
  const std::size_t next = text.find_first_not_of(" \t\r\n", 1);
  if (next == std::string_view::npos) return false;
  const std::string_view rest = text.substr(next);
  if (text.front() == '{') return rest.front() == '"' || rest.front() == '\'';
  return contains("{[\"'-0123456789", rest.substr(0, 1)) || rest.starts_with("null") ||
         rest.starts_with("true") || rest.starts_with("false");
}

// From the bracket at the start of `text` to its partner, or to the end if it has none.
std::string_view bracketed(std::string_view text) {
  std::size_t depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (in_string) {
      if (c == '\\') ++at;
      in_string = c != '"' && c != '\n';
    } else if (c == '"') {
      in_string = true;
    } else if (c == '{' || c == '[') {
      ++depth;
    } else if ((c == '}' || c == ']') && --depth == 0) {
      return text.substr(0, at + 1);
    }
  }
  return text;
}

// Such as the [1] of a footnote.
bool is_too_slight(json::Value array) {
  return array.size() == 0 || (array.size() == 1 && array.at(0).is_number());
}

}  // namespace

Result<Found> find_array(std::span<const Block> blocks, const config::JsonPath& path) {
  Found found;
  std::size_t found_bytes = 0;
  std::size_t most_broken_bytes = 0;
  json::Document document;
  for (std::size_t block = 0; block < blocks.size(); ++block) {
    const std::string_view text = blocks[block].text.str();
    for (std::size_t at = text.find_first_of("{["); at != std::string_view::npos;
         at = text.find_first_of("{[", at)) {
      if (!opens_data(text.substr(at))) {
        ++at;
        continue;
      }
      const std::size_t start = at;
      const std::string_view data = bracketed(text.substr(at));
      at += data.size();
      const auto root = document.parse(data);
      if (!root) {
        most_broken_bytes = std::max(most_broken_bytes, data.size());
        continue;
      }
      const json::Value array = value_at(*root, path);
      if (!array.is_array() || is_too_slight(array)) continue;
      if (!found.items.empty())
        return Error{fmt::format("the text has two arrays at {}", config::format_path(path))};
      found_bytes = data.size();
      for (const json::Value element : array) {
        const auto begin = start + static_cast<std::size_t>(element.raw().data() - root->raw().data());
        found.items.push_back({block, begin, begin + element.raw().size()});
      }
    }
  }
  // The items may be in there, and what was found a mere example.
  if (most_broken_bytes > found_bytes) return Error{"the text has data that is not valid JSON"};
  return found;
}

}  // namespace backstop::split
