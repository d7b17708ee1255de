#include "backstop/core/json.hpp"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

#include "backstop/core/json_escapes.hpp"
#include "backstop/core/text.hpp"

namespace backstop::json {
namespace {

static_assert(padding >= simdjson::SIMDJSON_PADDING);

// simdjson's first stage, which checks the UTF-8 and finds where each token starts. Its parsers either drop
// the places of values or, walked over a whole text, take twice as long as reading this index.
using Indexer = simdjson::internal::dom_parser_implementation;

std::unique_ptr<Indexer> make_indexer(std::size_t capacity) {
  std::unique_ptr<Indexer> indexer;
  if (simdjson::get_active_implementation()->create_dom_parser_implementation(capacity, 1, indexer))
    throw std::bad_alloc();
  return indexer;
}

Indexer& shared_indexer(std::size_t size) {
  thread_local std::unique_ptr<Indexer> indexer;
  if (!indexer || indexer->capacity() < size) indexer = make_indexer(std::bit_ceil(size | 4096));
  return *indexer;
}

// Reads up to the closing quote, and may write `padding` bytes past the text. Nothing if an escape is bad.
std::optional<std::string_view> unescape_to(char* room, const char* escaped, const Indexer& indexer) {
  const std::uint8_t* end = indexer.parse_string(reinterpret_cast<const std::uint8_t*>(escaped),
                                                 reinterpret_cast<std::uint8_t*>(room));
  if (end == nullptr) return std::nullopt;
  return std::string_view(room, reinterpret_cast<const char*>(end));
}

std::string_view without_quotes(std::string_view raw) { return {raw.data() + 1, raw.size() - 2}; }

bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

// simdjson's number parsers refuse what does not fit 64 bits; JSON does not.
bool is_number_token(std::string_view token) {
  std::size_t at = 0;
  const auto take = [&](char a, char b) {
    const bool there = at < token.size() && (token[at] == a || token[at] == b);
    at += there ? 1 : 0;
    return there;
  };
  const auto digits = [&] {
    const std::size_t start = at;
    while (at < token.size() && token[at] >= '0' && token[at] <= '9') ++at;
    return at > start;
  };
  take('-', '-');
  if (!take('0', '0') && !digits()) return false;
  if (take('.', '.') && !digits()) return false;
  if (take('e', 'E')) {
    take('+', '-');
    if (!digits()) return false;
  }
  return at == token.size();
}

// Prices, counts and most other numbers have few digits and no exponent. Their digits and their power of ten
// are then both exact as doubles, so one division rounds correctly.
std::optional<double> short_decimal(std::string_view token) {
  constexpr std::size_t most_exact_digits = 15;
  if (token.size() > most_exact_digits) return std::nullopt;
  const bool is_negative = token.starts_with('-');
  std::int64_t digits = 0;
  std::int64_t scale = 0;  // until the point
  for (const char c : token.substr(is_negative ? 1 : 0)) {
    if (c == 'e' || c == 'E') return std::nullopt;
    if (c == '.') {
      scale = 1;
    } else {
      digits = 10 * digits + (c - '0');
      scale *= 10;
    }
  }
  const double size = static_cast<double>(digits) / static_cast<double>(std::max<std::int64_t>(scale, 1));
  return is_negative ? -size : size;
}

const char* fault_of(simdjson::error_code code) {
  switch (code) {
    case simdjson::EMPTY:
      return "it is empty";
    case simdjson::UTF8_ERROR:
      return "it is not valid UTF-8";
    case simdjson::UNCLOSED_STRING:
      return "a string is never closed";
    case simdjson::UNESCAPED_CHARS:
      return "a string holds a control character that is not escaped";
    default:
      return simdjson::error_message(code);
  }
}

}  // namespace

std::string_view LazyStrings::text_of(const Node& node) {
  const std::scoped_lock lock(mutex_);
  if (node.lazy.text == nullptr) {
    std::pmr::polymorphic_allocator<char> allocator(&memory_);
    char* room = allocator.allocate(node.raw.size() + padding);
    node.lazy.text = allocator.new_object<std::string_view>(unescape_common(without_quotes(node.raw), room));
  }
  return *node.lazy.text;
}

// Checks the order of the tokens that simdjson has found, and notes where each value lies.
class TreeBuilder {
 public:
  TreeBuilder(Document& document, const Indexer& indexer, std::size_t max_depth, std::size_t max_values)
      : document_(document),
        nodes_(document.nodes_),
        indexer_(indexer),
        max_depth_(max_depth),
        max_values_(max_values),
        text_(document.text_.data()),
        end_(text_ + document.text_.size()),
        backslash_(first_backslash(text_)) {}

  std::optional<Error> run() {
    // A member takes four tokens, and an item two.
    nodes_.reserve(std::min<std::size_t>(indexer_.n_structural_indexes / 3 + 1, max_values_));
    const std::uint32_t* last = add(indexer_.structural_indexes.get(), {}, 0);
    if (last != nullptr && text_ + *last == end_) return std::nullopt;
    if (last != nullptr) fail(last, "more text follows the value");
    return Error{fault_};
  }

 private:
  // The offset of a token. The last is followed by that of the text's closing NUL. Each function takes the
  // first token of what it reads, and gives the one after it, or null on a fault.
  using Token = const std::uint32_t*;

  [[gnu::cold]] Token fail(Token token, std::string_view what) {
    fault_ = text_ + *token == end_ ? "it ends before the value is complete"
                                    : fmt::format("{} at byte {}", what, *token);
    return nullptr;
  }
  [[gnu::cold]] Token fail(Token token, fmt::format_string<std::size_t> what, std::size_t limit) {
    return fail(token, fmt::format(what, std::size_t{limit}));
  }

  std::string_view text_of(Token token) const {
    const char* end = text_ + token[1];
    while (is_space(end[-1])) --end;
    return {text_ + *token, end};
  }

  [[gnu::always_inline]] Token add(Token token, std::string_view key, std::size_t depth) {
    if (nodes_.size() == max_values_) return fail(token, "it holds more than {} values", max_values_);
    if (nodes_.size() == nodes_.capacity()) grow();
    // Filled in place and word by word: copying in one piece what was just written in several stalls the CPU.
    Node& node = nodes_.emplace_back();
    node.key = {key.data(), key.size()};
    const char first = text_[*token];
    if (first == '"') return read_string(token, node);
    return first == '{' || first == '[' ? read_container(token, depth) : read_literal(token, node);
  }

  [[gnu::cold]] void grow() {
    nodes_.reserve(std::min(std::max<std::size_t>(indexer_.n_structural_indexes / 2 + 1, 2 * nodes_.size()),
                            max_values_));
  }

  Token read_container(Token token, std::size_t depth) {
    if (depth == max_depth_) return fail(token, "it nests deeper than {} levels", max_depth_);
    const std::size_t index = nodes_.size() - 1;
    const char* start = text_ + *token++;
    const bool is_object = *start == '{';
    const char closing = is_object ? '}' : ']';
    std::uint32_t children = 0;
    for (bool more = text_[*token] != closing; more; ++children) {
      std::string_view key;
      if (is_object) {
        if (text_[*token] != '"' || text_[token[1]] != ':')
          return fail(token, "expected a quoted key and a colon");
        key = without_quotes(text_of(token));
        if (has_escape(key) && !unescape(key)) return fail(token, bad_escape);
        token += 2;
      }
      token = add(token, key, depth + 1);
      if (token == nullptr) return nullptr;
      more = text_[*token] == ',';
      if (more) ++token;
    }
    if (text_[*token] != closing) return fail(token, "expected a comma or a closing bracket");
    Node& node = nodes_[index];
    node.type = is_object ? Type::object : Type::array;
    node.raw = {start, text_ + *token + 1};
    node.children = children;
    node.span = static_cast<std::uint32_t>(nodes_.size() - index);
    return token + 1;
  }

  Token read_literal(Token token, Node& node) {
    if (text_ + *token == end_) return fail(token, {});
    const std::string_view raw = text_of(token);
    node.raw = {raw.data(), raw.size()};
    if (raw == "null") {
      node.type = Type::null;
    } else if (raw == "true" || raw == "false") {
      node.type = Type::boolean;
    } else if (is_number_token(raw)) {
      node.type = Type::number;
    } else {
      return fail(token, "expected a value");
    }
    return token + 1;
  }

  Token read_string(Token token, Node& node) {
    const std::string_view raw = text_of(token);
    const std::string_view inside = without_quotes(raw);
    node.type = Type::string;
    node.raw = {raw.data(), raw.size()};
    node.text = {inside.data(), inside.size()};
    return !has_escape(inside) || read_escaped(node) ? token + 1 : fail(token, bad_escape);
  }

  bool read_escaped(Node& node) {
    constexpr std::size_t worth_deferring = 128;
    const std::string_view escaped = node.text;
    const char* end = escaped.data() + escaped.size();
    if (escaped.size() < worth_deferring || !has_only_common_escapes(escaped)) return unescape(node.text);
    node.is_lazy = true;
    if (!document_.lazy_strings_) document_.lazy_strings_ = std::make_unique<LazyStrings>();
    node.lazy = {document_.lazy_strings_.get(), nullptr};
    backslash_ = first_backslash(end);
    return true;
  }

  // One search serves all the strings before the next backslash.
  bool has_escape(std::string_view inside) const { return backslash_ < inside.data() + inside.size(); }

  const char* first_backslash(const char* from) const {
    const std::string_view rest(from, end_);
    return from + std::min(rest.find('\\'), rest.size());
  }

  bool unescape(std::string_view& text) {
    backslash_ = first_backslash(text.data() + text.size());
    const std::size_t needed = static_cast<std::size_t>(end_ - text.data()) + padding;
    if (document_.unescaped_size_ == 0 && document_.unescaped_capacity_ < needed) {
      document_.unescaped_ = std::make_unique_for_overwrite<char[]>(needed);
      document_.unescaped_capacity_ = needed;
    }
    char* room = document_.unescaped_.get() + document_.unescaped_size_;
    auto unescaped = unescape_to(room, text.data(), indexer_);
    if (!unescaped) {
      // simdjson refuses half a surrogate pair.
      std::string patched = std::string(text) + '"' + std::string(padding, ' ');
      replace_lone_surrogates(patched);
      unescaped = unescape_to(room, patched.data(), indexer_);
    }
    text = unescaped.value_or("");
    document_.unescaped_size_ += text.size();
    return unescaped.has_value();
  }

  static constexpr std::string_view bad_escape = "a string holds a bad escape";

  Document& document_;
  std::vector<Node>& nodes_;
  const Indexer& indexer_;
  std::size_t max_depth_;
  std::size_t max_values_;
  const char* text_;
  const char* end_;
  const char* backslash_;
  std::string fault_;
};

Result<Value> Document::parse(std::string_view text, std::size_t max_depth) {
  text_.clear();
  if (text_.capacity() < text.size() + padding) text_.reserve(text.size() + padding);
  text_.append(text);
  return build(max_depth, default_max_values);
}

Result<Value> Document::adopt(std::string&& text, std::size_t max_depth, std::size_t max_values) {
  text_ = std::move(text);
  if (text_.capacity() < text_.size() + padding) text_.reserve(text_.size() + padding);
  return build(max_depth, max_values);
}

std::string Document::release_text() {
  nodes_.clear();
  return std::exchange(text_, {});
}

std::size_t Document::memory() const {
  return text_.capacity() + nodes_.capacity() * sizeof(Node) + unescaped_size_;
}

Result<Value> Document::build(std::size_t max_depth, std::size_t max_values) {
  nodes_.clear();
  lazy_strings_.reset();
  unescaped_size_ = 0;
  // An indexer reserves four times the size of its largest text, so a large text gets its own.
  constexpr std::size_t largest_for_shared = 1024 * 1024;
  if (text_.size() > simdjson::SIMDJSON_MAXSIZE_BYTES) return Error{"it is larger than 4 GB"};
  const auto own_indexer = text_.size() > largest_for_shared ? make_indexer(text_.size()) : nullptr;
  Indexer& indexer = own_indexer ? *own_indexer : shared_indexer(text_.size());

  const auto* bytes = reinterpret_cast<const std::uint8_t*>(text_.data());
  if (const auto code = indexer.stage1(bytes, text_.size(), simdjson::stage1_mode::regular))
    return Error{fault_of(code)};
  if (auto error = TreeBuilder(*this, indexer, max_depth, max_values).run()) {
    nodes_.clear();
    return std::move(*error);
  }
  return root();
}

Value Value::at(std::size_t index) const {
  return is_array() && index < size() ? *std::next(begin(), static_cast<std::ptrdiff_t>(index)) : Value();
}

std::optional<double> Value::number() const {
  if (!is_number()) return std::nullopt;
  if (const auto quick = short_decimal(raw())) return quick;
  double result = 0;
  if (std::from_chars(raw().data(), raw().data() + raw().size(), result).ec != std::errc()) {
    return std::nullopt;
  }
  return result;
}

std::optional<std::int64_t> Value::integer() const {
  if (!is_number()) return std::nullopt;
  if (const auto plain = parse_integer(raw())) return plain;
  constexpr double largest_exact = 9007199254740992.0;
  const auto real = number();
  if (!real || std::trunc(*real) != *real || std::abs(*real) > largest_exact) return std::nullopt;
  return static_cast<std::int64_t>(*real);
}

}  // namespace backstop::json
