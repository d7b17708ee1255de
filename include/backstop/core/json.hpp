#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/core/result.hpp"
#include "backstop/core/text.hpp"

// A read-only JSON tree in which every value knows its bytes in the source. That is what lets Backstop
// splice small edits into a request and hand numbers on exactly as they were written.
namespace backstop::json {

enum class Type : std::uint8_t { missing, null, boolean, number, string, array, object };

class Unescaper;

// The key and the string of a node, where they are not simply the bytes between their quotes.
struct Texts {
  std::string_view key;
  mutable std::string_view string;
  Unescaper* unescaper = nullptr;  // if set, it fills in `string` when that is first asked for
};

// Nodes lie in document order, each followed by its descendants. Building a tree is mostly writing them to
// memory, so they are kept to 32 bytes.
struct Node {
  // A value of no document. The text of a string is what stands between its quotes.
  static constexpr Node of(Type type, std::string_view raw, const Texts* texts = nullptr) {
    Node node{.start = raw.data(), .size = static_cast<std::uint32_t>(raw.size()), .span = 1, .type = type};
    node.has_texts = texts != nullptr;
    if (node.has_texts) node.texts = texts;
    return node;
  }

  struct KeyPlace {
    std::uint32_t distance;  // back from `start`
    std::uint32_t size;
  };

  const char* start;
  std::uint32_t size;
  std::uint32_t span;  // this node and its descendants
  union {
    KeyPlace key;
    const Texts* texts;  // in its place, if has_texts
  };
  std::uint32_t children;
  Type type;
  bool has_texts;
};

// A view into a Document. Asking for what is not there gives a missing value, so lookups chain safely.
class Value {
 public:
  class Iterator {
   public:
    using value_type = Value;
    using difference_type = std::ptrdiff_t;
    Iterator() = default;
    explicit Iterator(const Node* node) : node_(node) {}
    Value operator*() const { return Value(node_); }
    Iterator& operator++() {
      node_ += node_->span;
      return *this;
    }
    Iterator operator++(int) {
      const Iterator before = *this;
      ++*this;
      return before;
    }
    bool operator==(const Iterator&) const = default;

   private:
    const Node* node_ = nullptr;
  };

  Value() = default;
  explicit Value(const Node* node) : node_(node) {}

  Type type() const { return node_->type; }
  bool exists() const { return type() != Type::missing; }
  // There and not null: provider APIs treat the two alike.
  explicit operator bool() const { return type() > Type::null; }
  bool is_null() const { return type() == Type::null; }
  bool is_bool() const { return type() == Type::boolean; }
  bool is_number() const { return type() == Type::number; }
  bool is_string() const { return type() == Type::string; }
  bool is_array() const { return type() == Type::array; }
  bool is_object() const { return type() == Type::object; }
  bool is_true() const { return is_bool() && raw().front() == 't'; }
  bool is_false() const { return is_bool() && raw().front() == 'f'; }

  std::string_view raw() const { return {node_->start, node_->size}; }  // the JSON text, as written
  // The name under which its object holds it.
  std::string_view key() const {
    if (node_->has_texts) return node_->texts->key;
    return {node_->start - node_->key.distance, node_->key.size};
  }
  // Empty unless this is a string. It may have to be unescaped first, so raw() is cheaper where that will do.
  std::string_view str() const {
    if (!is_string()) return {};
    return node_->has_texts ? unescaped() : std::string_view(node_->start + 1, node_->size - 2);
  }
  std::optional<std::int64_t> integer() const;  // also of 3.0 and 3e2
  std::optional<double> number() const;

  // Of a repeated key the last counts, as in JavaScript and Python.
  Value operator[](std::string_view name) const {
    Value found;
    if (!is_object()) return found;
    for (const Value member : *this) {
      if (same_name(member.key(), name)) found = member;
    }
    return found;
  }
  Value at(std::size_t index) const;  // linear in index
  Value back() const { return at(size() - 1); }

  // The items of an array or the members of an object; other values have none.
  std::size_t size() const { return node_->children; }
  Iterator begin() const { return Iterator(node_ + 1); }
  Iterator end() const { return Iterator(node_ + node_->span); }

  const Node* node() const { return node_; }  // identity, for maps and cycle checks

 private:
  std::string_view unescaped() const;  // from any thread

  static constexpr Node missing_node = Node::of(Type::missing, {});
  const Node* node_ = &missing_node;
};

inline constexpr std::size_t default_max_depth = 256;
// A node can be sixteen times the size of its text, so their number has a limit of its own.
inline constexpr std::size_t default_max_values = 8 * 1024 * 1024;
// Spare capacity that lets Document::adopt take a string without copying it.
inline constexpr std::size_t padding = 64;

// Owns a text and its tree. Values stay valid when it is moved, until it parses again.
class Document {
 public:
  Document();
  Document(Document&& other) noexcept;
  Document& operator=(Document&& other) noexcept;
  ~Document();

  // Each gives the root, or says what is wrong and where. Parsing again reuses the memory.
  Result<Value> parse(std::string_view text, std::size_t max_depth = default_max_depth);
  Result<Value> adopt(std::string&& text, std::size_t max_depth = default_max_depth,
                      std::size_t max_values = default_max_values);

  // Missing after an error.
  Value root() const { return has_tree_ && nodes_ ? Value(nodes_.get()) : Value(); }
  std::string_view text() const { return text_; }
  std::string release_text();
  std::size_t memory() const;  // in bytes: the text and the tree, without strings that are unescaped later

 private:
  Result<Value> build(std::size_t max_depth, std::size_t max_values);

  std::string text_;
  std::unique_ptr<Node[]> nodes_;
  std::size_t room_for_nodes_ = 0;
  std::unique_ptr<Unescaper> unescaper_;  // where there are escapes
  bool has_tree_ = false;
};

}  // namespace backstop::json
