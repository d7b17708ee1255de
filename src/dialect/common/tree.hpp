#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backstop/core/json.hpp"
#include "backstop/core/json_writer.hpp"

namespace backstop::dialect {

// A JSON value that grows as the pieces of a stream arrive. Leaves are kept as the provider wrote them.
// A reference to a child lasts until its parent gains another.
class Tree {
 public:
  Tree& operator[](std::string_view key);  // makes this an object, and adds the member if it is new
  Tree& item(std::size_t index);           // makes this an array; an index past the end adds one item
  Tree& add_item() { return item(children_.size()); }
  Tree* find(std::string_view key);
  void erase(std::string_view key);
  std::size_t size() const { return children_.size(); }

  std::string_view raw() const { return raw_; }  // of a leaf
  bool is_unset() const { return form_ == Form::leaf && (raw_.empty() || raw_ == "null"); }

  void assign(std::string_view json);
  // Takes `value`, member by member if it is an object. Null never replaces what is known.
  void overlay(json::Value value);
  // Lengthens a string or an array; anything else is overlaid.
  void extend(json::Value value);

  void write(json::Writer& out) const;
  std::string text() const;

 private:
  enum class Form { leaf, object, array };
  void become(Form form);

  Form form_ = Form::leaf;
  std::string key_;
  std::string raw_;
  std::vector<Tree> children_;
};

}  // namespace backstop::dialect
