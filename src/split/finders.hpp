#pragma once

#include <span>

#include "backstop/config/split.hpp"
#include "split/blocks.hpp"

// One function for each form that items can have. Finding none is no error.
namespace backstop::split {

struct Item {
  std::size_t block = 0;
  std::size_t begin = 0;  // in the block's text
  std::size_t end = 0;
};

struct Found {
  std::vector<Item> items;
  // Why these may not be the items after all. A schema that asks for just so many results settles it.
  std::string doubt;
};

Result<Found> find_tags(std::span<const Block> blocks, std::string_view tag);
Result<Found> find_array(std::span<const Block> blocks, const config::JsonPath& path);
Result<Found> find_lines(std::span<const Block> blocks, std::string_view pattern);

}  // namespace backstop::split
