#include "backstop/core/json.hpp"

#include <fmt/format.h>
#include <simdjson.h>

#include <charconv>
#include <cmath>

#include "backstop/core/text.hpp"

namespace backstop::json {
namespace {

static_assert(padding >= simdjson::SIMDJSON_PADDING);
namespace ondemand = simdjson::ondemand;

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

// JavaScript writes half a surrogate pair when a string was cut inside an emoji; simdjson refuses that.
std::string without_lone_surrogates(std::string_view escaped) {
  std::string text(escaped);
  const auto half_at = [&](std::size_t at, unsigned first) {
    if (at + 6 > text.size() || text[at] != '\\' || text[at + 1] != 'u') return false;
    unsigned unit = 0;
    std::from_chars(&text[at + 2], &text[at + 6], unit, 16);
    return unit >= first && unit < first + 0x400;
  };
  for (std::size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 2)) {
    if (half_at(at, 0xD800) && half_at(at + 6, 0xDC00)) {
      at += 6;
    } else if (half_at(at, 0xD800) || half_at(at, 0xDC00)) {
      text.replace(at + 2, 4, "fffd");
    }
  }
  return text;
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

// Walks simdjson's On-Demand parser over the whole text, and notes where each value lies.
class TreeBuilder {
 public:
  TreeBuilder(Document& document, ondemand::parser& parser, std::size_t max_depth, std::size_t max_values)
      : document_(document),
        nodes_(document.nodes_),
        parser_(parser),
        max_depth_(max_depth),
        max_values_(max_values),
        at_(document.text_.data()),
        end_(at_ + document.text_.size()),
        backslash_(first_backslash(at_)) {}

  std::optional<Error> run() {
    const std::string& text = document_.text_;
    ondemand::document root;
    if (const auto code = parser_.iterate(text.data(), text.size(), text.capacity()).get(root)) {
      return Error{fault_of(code)};
    }
    if (!add(root, {}, 0)) return Error{fault_};
    if (next_character() != '\0' || at_ != end_) {
      fail("more text follows the value");
      return Error{fault_};
    }
    return std::nullopt;
  }

 private:
  bool fail(std::string_view what) {
    fault_ = at_ >= end_ ? "it ends before the value is complete"
                         : fmt::format("{} at byte {}", what, at_ - document_.text_.data());
    return false;
  }

  // The text ends in a NUL, as every std::string does.
  char next_character() {
    while (is_space(*at_)) ++at_;
    return *at_;
  }

  template <class Source>
  bool add(Source& source, std::string_view key, std::size_t depth) {
    const char first = next_character();
    if (nodes_.size() == max_values_) return fail(fmt::format("it holds more than {} values", max_values_));
    if (first != '{' && first != '[') {
      std::string_view token;
      if (simdjson::simdjson_result<std::string_view>(source.raw_json_token()).get(token))
        return fail("bad value");
      return add_scalar(token, key);
    }
    if (depth == max_depth_) return fail(fmt::format("it nests deeper than {} levels", max_depth_));
    const std::size_t index = nodes_.size();
    const char* start = at_++;
    add_node(key).type = first == '{' ? Type::object : Type::array;
    std::uint32_t children = 0;
    if (!(first == '{' ? add_members(source, depth, children) : add_items(source, depth, children)))
      return false;
    if (next_character() != (first == '{' ? '}' : ']')) return fail("expected a comma or a closing bracket");
    Node& node = nodes_[index];
    node.raw = {start, ++at_};
    node.children = children;
    node.span = static_cast<std::uint32_t>(nodes_.size() - index);
    return true;
  }

  // On-Demand skips leniently over what is not read from it, so each separator is checked here.
  bool more_follows() {
    if (next_character() != ',') return false;
    ++at_;
    return true;
  }

  template <class Source>
  bool add_members(Source& source, std::size_t depth, std::uint32_t& count) {
    ondemand::object object;
    if (source.get_object().get(object)) return fail_to_open();
    for (auto next : object) {
      if (next_character() != '"' || next.error() != simdjson::SUCCESS)
        return fail("expected a quoted key and a colon");
      ondemand::field& field = next.value_unsafe();
      const char* key_end = field.value().raw_json_token().data();
      while (*--key_end != '"') {
      }
      std::string_view key;
      if (!unescape({at_ + 1, key_end}, key)) return false;
      at_ = field.value().raw_json_token().data();
      if (!add(field.value(), key, depth + 1)) return false;
      ++count;
      if (!more_follows()) break;
    }
    return true;
  }

  template <class Source>
  bool add_items(Source& source, std::size_t depth, std::uint32_t& count) {
    ondemand::array array;
    if (source.get_array().get(array)) return fail_to_open();
    for (auto next : array) {
      ondemand::value item;
      if (next.get(item)) return fail("expected a value");
      if (!add(item, {}, depth + 1)) return false;
      ++count;
      if (!more_follows()) break;
    }
    return true;
  }

  // Filled in place and word by word: copying in one piece what was just written in several stalls the CPU.
  Node& add_node(std::string_view key) {
    if (nodes_.size() == nodes_.capacity()) grow();
    Node& node = nodes_.emplace_back();
    node.key = {key.data(), key.size()};
    return node;
  }

  // To what the text so far promises for the whole, within reason.
  void grow() {
    const std::size_t read = static_cast<std::size_t>(at_ - document_.text_.data()) + 1;
    const std::size_t count = nodes_.size();
    const std::size_t promised = count * document_.text_.size() / read * 9 / 8;
    nodes_.reserve(std::min(std::clamp(promised, count * 3 / 2, count * 64), max_values_));
  }

  bool fail_to_open() {
    fault_ = "it does not end with the bracket that closes it";
    return false;
  }

  bool add_scalar(std::string_view token, std::string_view key) {
    if (at_ >= end_) return fail({});
    while (!token.empty() && is_space(token.back())) token.remove_suffix(1);
    Node& node = add_node(key);
    node.raw = {token.data(), token.size()};
    if (token.size() >= 2 && token.front() == '"' && token.back() == '"') {
      node.type = Type::string;
      if (!unescape(token.substr(1, token.size() - 2), node.text)) return false;
    } else if (token == "null") {
      node.type = Type::null;
    } else if (token == "true" || token == "false") {
      node.type = Type::boolean;
    } else if (is_number_token(token)) {
      node.type = Type::number;
    } else {
      return fail("expected a value");
    }
    at_ += token.size();
    return true;
  }

  bool unescape(std::string_view escaped, std::string_view& text) {
    text = {escaped.data(), escaped.size()};
    // One search serves all the strings before the next backslash.
    return backslash_ >= escaped.data() + escaped.size() || copy_unescaped(escaped, text);
  }

  bool copy_unescaped(std::string_view escaped, std::string_view& text) {
    backslash_ = first_backslash(escaped.data() + escaped.size());

    if (unescaped_end_ == nullptr) prepare_unescaping();
    if (unescape_at(escaped.data(), text)) return true;
    const std::string patched = without_lone_surrogates(escaped) + '"' + std::string(padding, ' ');
    return unescape_at(patched.data(), text) || fail("a string holds a bad escape");
  }

  const char* first_backslash(const char* from) const {
    const std::string_view rest(from, end_);
    return from + std::min(rest.find('\\'), rest.size());
  }

  bool unescape_at(const char* escaped, std::string_view& text) {
    const ondemand::raw_json_string source(reinterpret_cast<const std::uint8_t*>(escaped));
    return parser_.unescape(source, unescaped_end_).get(text) == simdjson::SUCCESS;
  }

  void prepare_unescaping() {
    const std::size_t needed = static_cast<std::size_t>(end_ - at_) + padding;
    if (document_.unescaped_capacity_ < needed) {
      document_.unescaped_ = std::make_unique_for_overwrite<char[]>(needed);
      document_.unescaped_capacity_ = needed;
    }
    unescaped_end_ = reinterpret_cast<std::uint8_t*>(document_.unescaped_.get());
  }

  Document& document_;
  std::vector<Node>& nodes_;
  ondemand::parser& parser_;
  std::size_t max_depth_;
  std::size_t max_values_;
  const char* at_;
  const char* end_;
  const char* backslash_;
  std::uint8_t* unescaped_end_ = nullptr;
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

Result<Value> Document::build(std::size_t max_depth, std::size_t max_values) {
  // A parser keeps buffers several times the size of its largest text, so a large text gets its own.
  constexpr std::size_t largest_for_shared_parser = 2 * 1024 * 1024;
  thread_local ondemand::parser shared_parser;
  std::optional<ondemand::parser> own_parser;
  ondemand::parser& parser = text_.size() > largest_for_shared_parser ? own_parser.emplace() : shared_parser;

  nodes_.clear();
  nodes_.reserve(std::min<std::size_t>(16 + text_.size() / 32, 512));
  if (auto error = TreeBuilder(*this, parser, max_depth, max_values).run()) {
    nodes_.clear();
    return std::move(*error);
  }
  return root();
}

Value Value::at(std::size_t index) const {
  return is_array() && index < size() ? *std::next(begin(), static_cast<std::ptrdiff_t>(index)) : Value();
}

std::optional<double> Value::number() const {
  double result = 0;
  if (!is_number() || std::from_chars(raw().data(), raw().data() + raw().size(), result).ec != std::errc()) {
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
