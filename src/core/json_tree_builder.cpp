#include "core/json_tree_builder.hpp"

#include <fmt/format.h>

#include "core/json_unescaper.hpp"

namespace backstop::json {
namespace {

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

Type type_of_literal(std::string_view token) {
  if (token == "null") return Type::null;
  if (token == "true" || token == "false") return Type::boolean;
  return is_number_token(token) ? Type::number : Type::missing;
}

// Every request and reply passes through here value by value. So all of it is inlined into one loop, in which
// the members live in registers, and it does not recurse.
class TreeBuilder {
 public:
  TreeBuilder(const TreeJob& job, std::size_t first_backslash)
      : job_(job),
        text_(job.text.data()),
        token_(job.tokens),
        next_node_(job.room.data()),
        plain_until_(text_ + first_backslash) {}

  [[gnu::flatten]] std::optional<Error> run() {
    const Node* const no_room = job_.room.data() + job_.room.size();
    while (true) {
      std::string_view key;
      const bool is_member = open_ != nullptr && open_->type == Type::object;
      if (is_member) {
        if (here() != '"' || text_[token_[1]] != ':') return fault("expected a quoted key and a colon");
        key = {text_ + *token_ + 1, closing_quote()};
        token_ += 2;
      }
      if (next_node_ == no_room) return fault("it holds more than {} values", job_.room.size());
      Node& node = add_node(key, is_member);
      if (here() == '"') {
        read_string(node);
      } else if (here() == '{' || here() == '[') {
        if (depth_ == job_.max_depth) return fault("it nests deeper than {} levels", job_.max_depth);
        open(node);
        if (!is_at_closing_bracket()) continue;
      } else if (!read_literal(node)) {
        return fault("expected a value");
      }
      while (open_ != nullptr && here() != ',') {
        if (!is_at_closing_bracket()) return fault("expected a comma or a closing bracket");
        close();
      }
      if (open_ == nullptr) break;
      ++token_;
    }
    if (*token_ != job_.text.size()) return fault("more text follows the value");
    return std::nullopt;
  }

 private:
  char here() const { return text_[*token_]; }
  bool is_at_closing_bracket() const { return here() == (open_->type == Type::object ? '}' : ']'); }

  const char* closing_quote() const {
    const char* quote = text_ + token_[1] - 1;
    while (*quote != '"') --quote;
    return quote;
  }

  Node& add_node(std::string_view key, bool is_member) {
    if (open_ != nullptr) ++open_->children;
    Node& node = *next_node_++;
    node.start = text_ + *token_;
    node.span = 1;
    node.key = {.distance = is_member ? static_cast<std::uint32_t>(node.start - key.data()) : 0,
                .size = static_cast<std::uint32_t>(key.size())};
    node.children = 0;
    node.has_texts = false;
    if (is_member && may_have_escape(key.data(), key.data() + key.size())) add_texts(node, job_.unescaper);
    return node;
  }

  void read_string(Node& node) {
    const char* quote = closing_quote();
    node.type = Type::string;
    node.size = static_cast<std::uint32_t>(quote + 1 - node.start);
    if (may_have_escape(node.start, quote) && !node.has_texts) add_texts(node, job_.unescaper);
    ++token_;
  }

  bool read_literal(Node& node) {
    if (*token_ == job_.text.size()) return false;
    const char* end = text_ + token_[1];
    while (is_space(end[-1])) --end;
    node.type = type_of_literal({node.start, end});
    node.size = static_cast<std::uint32_t>(end - node.start);
    if (node.type == Type::missing) return false;
    ++token_;
    return true;
  }

  // Until a container is closed, its span says how far back the one around it lies.
  void open(Node& node) {
    node.type = here() == '{' ? Type::object : Type::array;
    node.span = open_ == nullptr ? 0 : static_cast<std::uint32_t>(&node - open_);
    open_ = &node;
    ++depth_;
    ++token_;
  }

  void close() {
    Node& node = *open_;
    open_ = --depth_ == 0 ? nullptr : open_ - node.span;
    node.span = static_cast<std::uint32_t>(next_node_ - &node);
    node.size = static_cast<std::uint32_t>(text_ + *token_ + 1 - node.start);
    ++token_;
  }

  // One search serves all the strings before the next backslash. A long string is not searched at all.
  bool may_have_escape(const char* start, const char* end) {
    constexpr std::ptrdiff_t long_string = 512;
    constexpr std::size_t look_ahead = 8 * long_string;
    if (end <= plain_until_) return false;
    if (end - start > long_string) return true;
    const std::string_view ahead = job_.text.substr(static_cast<std::size_t>(start - text_), look_ahead);
    plain_until_ = start + std::min(ahead.find('\\'), ahead.size());
    return plain_until_ < end;
  }

  [[gnu::noinline]] static void add_texts(Node& node, std::unique_ptr<Unescaper>& unescaper) {
    if (!unescaper) unescaper = std::make_unique<Unescaper>();
    node.texts = unescaper->texts_for(Value(&node).key());
    node.has_texts = true;
  }

  Error fault(std::string_view what, std::size_t limit = 0) const {
    return fault_at(*token_, job_.text, what, limit);
  }
  [[gnu::cold, gnu::noinline]] static Error fault_at(std::size_t place, std::string_view text,
                                                     std::string_view what, std::size_t limit) {
    if (place == text.size()) return {"it ends before the value is complete"};
    return {fmt::format("{} at byte {}", fmt::format(fmt::runtime(what), limit), place)};
  }

  const TreeJob& job_;
  const char* text_;
  const std::uint32_t* token_;
  Node* next_node_;
  Node* open_ = nullptr;  // the innermost container
  std::size_t depth_ = 0;
  const char* plain_until_;
};

}  // namespace

std::optional<Error> build_tree(const TreeJob& job) {
  const std::size_t first_backslash = std::min(job.text.find('\\'), job.text.size());
  if (auto error = TreeBuilder(job, first_backslash).run()) return error;
  if (const auto bad = find_bad_escape(job.text.substr(first_backslash)))
    return Error{fmt::format("a string holds a bad escape at byte {}", first_backslash + *bad)};
  return std::nullopt;
}

}  // namespace backstop::json
