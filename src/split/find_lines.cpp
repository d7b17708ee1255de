#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <memory>

#include "backstop/core/text.hpp"
#include "split/finders.hpp"

namespace backstop::split {
namespace {

class LinePattern {
 public:
  explicit LinePattern(std::string_view source) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), PCRE2_UTF, &error,
                              &offset, nullptr));
    constexpr std::uint32_t most_steps = 100'000;
    pcre2_set_match_limit(context_.get(), most_steps);
  }

  // Nothing if that takes too long to tell.
  std::optional<bool> matches(std::string_view line) {
    const int result = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(line.data()), line.size(), 0, 0,
                                   data_.get(), context_.get());
    if (result < 0 && result != PCRE2_ERROR_NOMATCH) return std::nullopt;
    return result >= 0;
  }

 private:
  template <class T>
  using Owned = std::unique_ptr<T, void (*)(T*)>;
  Owned<pcre2_code> code_{nullptr, pcre2_code_free};
  Owned<pcre2_match_data> data_{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context_{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

bool is_numbered_one(std::string_view line) {
  line = trim(line);
  return line.starts_with("1.") || line.starts_with("1)");
}

}  // namespace

Result<Found> find_lines(std::span<const Block> blocks, std::string_view pattern) {
  LinePattern matcher(pattern);
  Found found;
  for (std::size_t block = 0; block < blocks.size(); ++block) {
    const std::string_view text = blocks[block].text.str();
    bool follows_item = false;
    std::size_t item_indent = 0;
    for (std::size_t begin = 0, end = 0; begin < text.size(); begin = end) {
      end = std::min(text.find('\n', begin), text.size() - 1) + 1;
      std::string_view line = text.substr(begin, end - begin);
      line = line.substr(0, line.find_last_not_of("\r\n") + 1);
      const std::size_t indent = line.find_first_not_of(" \t");
      if (indent == std::string_view::npos) continue;
      const auto matches = matcher.matches(line);
      if (!matches) return Error{"the pattern for lines takes too long on this text"};
      if (*matches) {
        // Instructions are often a numbered list too.
        if (!follows_item && !found.items.empty() && is_numbered_one(line))
          found.doubt = "the lines that match make two numbered lists";
        found.items.push_back({block, begin, end});
        follows_item = true;
        item_indent = indent;
      } else if (follows_item && indent > item_indent) {
        // Left behind, it would read as a detail of another item.
        found.items.back().end = end;
      } else {
        follows_item = false;
      }
    }
  }
  return found;
}

}  // namespace backstop::split
