#include "dialect/common/tree.hpp"

#include <algorithm>

#include "backstop/core/text.hpp"

namespace backstop::dialect {

void Tree::become(Form form) {
  if (form_ == form) return;
  form_ = form;
  raw_.clear();
  children_.clear();
}

Tree* Tree::find(std::string_view key) {
  const auto found = std::ranges::find(children_, key, &Tree::key_);
  return form_ != Form::object || found == children_.end() ? nullptr : &*found;
}

Tree& Tree::operator[](std::string_view key) {
  become(Form::object);
  if (Tree* member = find(key)) return *member;
  Tree& added = children_.emplace_back();
  added.key_ = key;
  return added;
}

Tree& Tree::item(std::size_t index) {
  become(Form::array);
  return index < children_.size() ? children_[index] : children_.emplace_back();
}

void Tree::erase(std::string_view key) {
  std::erase_if(children_, [&](const Tree& member) { return member.key_ == key; });
}

void Tree::assign(std::string_view json) {
  become(Form::leaf);
  if (raw_ != json) raw_ = json;
}

void Tree::overlay(json::Value value) {
  // Members are found by a linear search, so a huge object is taken whole.
  constexpr std::size_t most_merged_members = 128;
  if (value.is_object() && value.size() <= most_merged_members) {
    become(Form::object);
    for (const json::Value member : value) (*this)[member.key()].overlay(member);
  } else if (value || is_unset()) {
    assign(value.raw());
  }
}

void Tree::extend(json::Value value) {
  const std::string_view more = value.raw();
  if (!(value.is_string() || value.is_array()) || !std::string_view(raw_).starts_with(more.front())) {
    overlay(value);
    return;
  }
  if (value.is_array() && value.size() == 0) return;
  raw_.pop_back();
  if (value.is_array() && trim(raw_) != "[") raw_ += ',';
  raw_ += more.substr(1);
}

void Tree::write(json::Writer& out) const {
  if (form_ == Form::leaf) {
    out.raw(raw_.empty() ? std::string_view("null") : raw_);
  } else if (form_ == Form::object) {
    out.begin_object();
    for (const Tree& member : children_) member.write(out.key(member.key_));
    out.end_object();
  } else {
    out.begin_array();
    for (const Tree& child : children_) child.write(out);
    out.end_array();
  }
}

std::string Tree::text() const {
  std::string result;
  json::Writer out(result);
  write(out);
  return result;
}

}  // namespace backstop::dialect
