#pragma once

#include "backstop/core/json_splice.hpp"
#include "backstop/split/batch.hpp"
#include "split/finders.hpp"

namespace backstop::split {

// The items of a request, and how to take some out.
class Items {
 public:
  // `results` is how many the schema asks for, if that is one number.
  static Result<Items> find(const dialect::RequestView& request, const config::Split& settings,
                            std::optional<std::size_t> results);

  std::size_t size() const { return items_.size(); }
  std::size_t memory() const { return items_.size() * sizeof(Item) + blocks_.size() * sizeof(Block); }
  void keep_only(Range kept, json::Splice& edits) const;

 private:
  std::string text_with_only(Range kept, Range in_block) const;

  std::vector<Block> blocks_;
  std::vector<Item> items_;
  bool has_commas_ = false;  // between the items
};

}  // namespace backstop::split
