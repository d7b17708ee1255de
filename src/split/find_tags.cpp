#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "backstop/core/text.hpp"
#include "split/finders.hpp"

namespace backstop::split {
namespace {

struct Tag {
  enum class Kind { open, close, empty };
  Kind kind = Kind::open;
  std::size_t begin = 0;
  std::size_t end = 0;
};

// Just past the > of a tag whose name ends at `from`, or npos. The value of an attribute may hold a >.
std::size_t end_of_tag(std::string_view text, std::size_t from) {
  for (std::size_t at = from; at < text.size(); ++at) {
    if (text[at] == '>') return at + 1;
    if (text[at] == '<') break;
    if ((text[at] == '"' || text[at] == '\'') && text[at - 1] == '=') {
      at = text.find(text[at], at + 1);
      if (at == std::string_view::npos) break;
    }
  }
  return std::string_view::npos;
}

// Nothing if one of them does not end.
std::optional<std::vector<Tag>> tags_in(std::string_view text, std::string_view name) {
  std::vector<Tag> tags;
  for (std::size_t at = text.find('<'); at != std::string_view::npos; at = text.find('<', at)) {
    const std::size_t begin = at++;
    const bool closes = text.substr(at).starts_with('/');
    if (closes) ++at;
    if (!text.substr(at).starts_with(name)) continue;
    at += name.size();
    if (at < text.size() && !contains("> \t\r\n/", text.substr(at, 1))) continue;
    at = end_of_tag(text, at);
    if (at == std::string_view::npos) return std::nullopt;
    Tag::Kind kind = text[at - 2] == '/' ? Tag::Kind::empty : Tag::Kind::open;
    if (closes) kind = Tag::Kind::close;
    tags.push_back({kind, begin, at});
  }
  return tags;
}

bool begins_line(std::string_view text, std::size_t at) {
  const std::size_t before = text.substr(0, at).find_last_not_of(" \t");
  return before == std::string_view::npos || text[before] == '\n';
}

// Whether these bytes are a word of a sentence, as in "Rate each <item> below".
bool is_in_sentence(std::string_view text, std::size_t begin, std::size_t end) {
  const std::string_view before = text.substr(0, begin);
  const std::string_view after = text.substr(end, 2);
  if (before.ends_with('`') && after.starts_with('`')) return true;
  if (!before.ends_with(' ') || begins_line(text, begin) || after.empty()) return false;
  const bool word_follows =
      after.size() == 2 && after[0] == ' ' && std::isalpha(static_cast<unsigned char>(after[1])) != 0;
  return word_follows || contains(".,:;)", after.substr(0, 1));
}

// Reads the elements of one text after another.
class ElementReader {
 public:
  explicit ElementReader(std::string_view name) : name_(name) {}

  // False if the tags do not pair up.
  bool read(std::string_view text, std::size_t block) {
    const auto tags = tags_in(text, name_);
    if (!tags) return false;
    for (std::size_t i = 0; i < tags->size(); ++i) {
      const Tag& tag = (*tags)[i];
      const bool is_pair =
          tag.kind == Tag::Kind::open && i + 1 < tags->size() && (*tags)[i + 1].kind == Tag::Kind::close;
      if (!is_pair && tag.kind != Tag::Kind::empty) {
        const bool is_bare = tag.kind == Tag::Kind::open && tag.end - tag.begin == name_.size() + 2;
        if (!is_bare || !is_in_sentence(text, tag.begin, tag.end)) return false;
        mentions_.push_back(elements_.size());
        continue;
      }
      const Tag& last = is_pair ? (*tags)[++i] : tag;
      const std::string_view content = is_pair ? trim(text.substr(tag.end, last.begin - tag.end)) : "/";
      elements_.push_back(
          {.item = {block, tag.begin, last.end},
           .begins_line = begins_line(text, tag.begin),
           .in_sentence = is_in_sentence(text, tag.begin, last.end),
           .is_placeholder = content.empty() || content == "..." || content == "…" || content == "and"});
    }
    return true;
  }

  // Instructions may name the tag or show an example, but only around a list that is set on lines of its own.
  std::optional<Found> items() const {
    auto first = elements_.begin();
    auto last = elements_.end();
    if (std::ranges::any_of(elements_, &Element::begins_line)) {
      while (first != last && first->in_sentence) ++first;
      while (first != last && std::prev(last)->in_sentence) --last;
    }
    Found found;
    if (first == last) return found;
    for (const std::size_t elements_before : mentions_) {
      const auto next = elements_.begin() + static_cast<std::ptrdiff_t>(elements_before);
      if (!first->begins_line || (next > first && next < last)) return std::nullopt;
    }
    for (auto element = elements_.begin(); element != elements_.end(); ++element) {
      if (element >= first && element < last) {
        found.items.push_back(element->item);
      } else if (!element->is_placeholder) {
        found.doubt = fmt::format("an element <{}> inside a sentence may be an item or an example", name_);
      }
    }
    return found;
  }

 private:
  struct Element {
    Item item;
    bool begins_line = false;
    bool in_sentence = false;
    bool is_placeholder = false;
  };

  std::string_view name_;
  std::vector<Element> elements_;
  std::vector<std::size_t> mentions_;  // for each tag that stands alone, how many elements come before it
};

}  // namespace

Result<Found> find_tags(std::span<const Block> blocks, std::string_view tag) {
  Error unbalanced{fmt::format("the <{}> tags are unbalanced or nested", tag)};
  ElementReader reader(tag);
  for (std::size_t block = 0; block < blocks.size(); ++block) {
    if (!reader.read(blocks[block].text.str(), block)) return unbalanced;
  }
  auto found = reader.items();
  if (!found) return unbalanced;
  return std::move(*found);
}

}  // namespace backstop::split
