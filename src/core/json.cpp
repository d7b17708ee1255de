#include "backstop/core/json.hpp"

#include <simdjson.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

#include "backstop/core/text.hpp"
#include "core/json_tree_builder.hpp"
#include "core/json_unescaper.hpp"

namespace backstop::json {
namespace {

static_assert(sizeof(Node) <= 32);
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

Document::Document() = default;
Document::Document(Document&& other) noexcept = default;
Document& Document::operator=(Document&& other) noexcept = default;
Document::~Document() = default;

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
  has_tree_ = false;
  return std::exchange(text_, {});
}

std::size_t Document::memory() const {
  return text_.capacity() + room_for_nodes_ * sizeof(Node) + (unescaper_ ? unescaper_->bytes_for_tree() : 0);
}

Result<Value> Document::build(std::size_t max_depth, std::size_t max_values) {
  has_tree_ = false;
  unescaper_.reset();
  // An indexer reserves four times the size of its largest text, so a large text gets its own.
  constexpr std::size_t largest_for_shared = 1024 * 1024;
  if (text_.size() > simdjson::SIMDJSON_MAXSIZE_BYTES) return Error{"it is larger than 4 GB"};
  const auto own_indexer = text_.size() > largest_for_shared ? make_indexer(text_.size()) : nullptr;
  Indexer& indexer = own_indexer ? *own_indexer : shared_indexer(text_.size());

  const auto* bytes = reinterpret_cast<const std::uint8_t*>(text_.data());
  if (const auto code = indexer.stage1(bytes, text_.size(), simdjson::stage1_mode::regular))
    return Error{fault_of(code)};

  // A value takes two tokens with its comma, but for the containers that a faulty text leaves open.
  const std::size_t tokens = indexer.n_structural_indexes;
  const std::size_t most_values = std::min((tokens + std::min(tokens, max_depth)) / 2 + 1, max_values);
  if (!nodes_ || room_for_nodes_ < most_values) {
    nodes_ = std::make_unique_for_overwrite<Node[]>(most_values);
    room_for_nodes_ = most_values;
  }
  auto error = build_tree({.text = text_,
                           .tokens = indexer.structural_indexes.get(),
                           .max_depth = max_depth,
                           .room = {nodes_.get(), most_values},
                           .unescaper = unescaper_});
  if (error) return std::move(*error);
  has_tree_ = true;
  return root();
}

std::string_view Value::unescaped() const {
  const Texts& texts = *node_->texts;
  return texts.unescaper != nullptr ? texts.unescaper->string_of(*node_) : texts.string;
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
