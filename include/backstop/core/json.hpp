#pragma once

#include <cstdint>
#include <memory>
#include <memory_resource>
#include <mutex>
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

struct Node;

// A document's long strings with escapes. Most are only forwarded, so each is unescaped when first asked for.
class LazyStrings {
 public:
  struct Entry {
    LazyStrings* owner;
    mutable const std::string_view* text;  // null until then
  };
  std::string_view text_of(const Node& node);  // from any thread

 private:
  std::mutex mutex_;
  std::pmr::monotonic_buffer_resource memory_;
};

// Nodes lie in document order, each followed by its descendants.
struct Node {
  std::string_view raw;
  union {
    std::string_view text{};  // of a string, unescaped
    LazyStrings::Entry lazy;  // in its place, if is_lazy
  };
  std::string_view key;    // of a member, unescaped
  std::uint32_t span = 1;  // this node and its descendants
  std::uint32_t children = 0;
  Type type = Type::missing;
  bool is_lazy = false;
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

  std::string_view raw() const { return node_->raw; }  // the JSON text, as written
  std::string_view key() const { return node_->key; }  // the name under which its object holds it
  // Empty unless this is a string. It may have to be unescaped first, so raw() is cheaper where that will do.
  std::string_view str() const { return node_->is_lazy ? node_->lazy.owner->text_of(*node_) : node_->text; }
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
  static constexpr Node missing_node{};
  const Node* node_ = &missing_node;
};

inline constexpr std::size_t default_max_depth = 256;
// A node can be thirty times the size of its text, so their number has a limit of its own.
inline constexpr std::size_t default_max_values = 8 * 1024 * 1024;
// Spare capacity that lets Document::adopt take a string without copying it.
inline constexpr std::size_t padding = 64;

// Owns a text and its tree. Values stay valid when it is moved, until it parses again.
class Document {
 public:
  // Each gives the root, or says what is wrong and where. Parsing again reuses the memory.
  Result<Value> parse(std::string_view text, std::size_t max_depth = default_max_depth);
  Result<Value> adopt(std::string&& text, std::size_t max_depth = default_max_depth,
                      std::size_t max_values = default_max_values);

  Value root() const { return nodes_.empty() ? Value() : Value(nodes_.data()); }  // missing after an error
  std::string_view text() const { return text_; }
  std::string release_text();
  std::size_t memory() const;  // in bytes: the text and the tree, without strings that are unescaped later

 private:
  friend class TreeBuilder;
  Result<Value> build(std::size_t max_depth, std::size_t max_values);

  std::string text_;
  std::vector<Node> nodes_;
  std::unique_ptr<LazyStrings> lazy_strings_;
  std::unique_ptr<char[]> unescaped_;
  std::size_t unescaped_capacity_ = 0;
  std::size_t unescaped_size_ = 0;
};

}  // namespace backstop::json
