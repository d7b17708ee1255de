#include "split/items.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"

namespace backstop::split {
namespace {

Result<Found> find_in(std::span<const Block> blocks, const config::Split& settings) {
  switch (settings.items) {
    case config::ItemForm::tag:
      return find_tags(blocks, settings.tag);
    case config::ItemForm::json:
      return find_array(blocks, settings.items_path);
    case config::ItemForm::lines:
      return find_lines(blocks, settings.line_pattern);
    case config::ItemForm::files:
      break;
  }
  Found found;
  for (std::size_t block = 0; block < blocks.size(); ++block) {
    if (!blocks[block].text) found.items.push_back({.block = block});
  }
  return found;
}

}  // namespace

Result<Items> Items::find(const dialect::RequestView& request, const config::Split& settings,
                          std::optional<std::size_t> results) {
  Blocks all = blocks_of(request);
  Items items;
  items.has_commas_ = settings.items == config::ItemForm::json;
  items.blocks_ = std::move(all.unanswered);
  auto found = find_in(items.blocks_, settings);
  if (!found) return found.error();
  if (found->items.empty()) {
    items.blocks_ = std::move(all.system);
    found = find_in(items.blocks_, settings);
    if (!found || found->items.size() < 2) return Error{"no items were found"};
    // If they are examples, every part gives the same results, which `key` would show.
    if (!settings.key) found->doubt = "the only items are in the system text, and may be examples";
  }

  std::vector<Item>& list = found->items;
  const auto turn_of = [&](const Item& item) { return items.blocks_[item.block].turn; };
  const auto latest = std::ranges::find(list, turn_of(list.back()), turn_of);
  if (latest != list.begin()) {
    found->doubt = "some items come before a turn of the model, and may be examples";
    if (results == static_cast<std::size_t>(list.end() - latest)) list.erase(list.begin(), latest);
  }
  if (!found->doubt.empty() && results != list.size()) return Error{found->doubt};
  if (list.size() < 2) return Error{"it has only one item"};
  if (results && *results % list.size() != 0)
    return Error{
        fmt::format("the schema asks for {} results, but {} items were found", *results, list.size())};
  items.items_ = std::move(list);
  return items;
}

void Items::keep_only(Range kept, json::Splice& edits) const {
  std::unordered_map<const json::Node*, std::size_t> parts_erased;  // by message
  for (Range in_block; in_block.end() < items_.size();) {
    in_block = {.first = in_block.end(), .count = 1};
    const std::size_t index = items_[in_block.first].block;
    while (in_block.end() < items_.size() && items_[in_block.end()].block == index) ++in_block.count;
    if (kept.holds(in_block.first) && kept.holds(in_block.end() - 1)) continue;

    const Block& block = blocks_[index];
    const std::string text = block.text ? text_with_only(kept, in_block) : "";
    if (!trim(text).empty() || !block.part) {
      edits.replace(block.text, json::quote(text));
      continue;
    }
    // Providers refuse a blank text and an empty message.
    edits.erase(block.part);
    if (block.message && ++parts_erased[block.message.node()] == block.siblings) edits.erase(block.message);
  }
}

std::string Items::text_with_only(Range kept, Range in_block) const {
  const std::string_view text = blocks_[items_[in_block.first].block].text.str();
  std::string rest;
  std::size_t from = 0;
  for (std::size_t i = in_block.first; i < in_block.end(); ++i) {
    if (kept.holds(i)) continue;
    Item cut = items_[i];
    // An element takes along the comma on the side that faces those that stay.
    if (has_commas_ && i < kept.first) cut.end = items_[i + 1].begin;
    if (has_commas_ && i > kept.first) cut.begin = items_[i - 1].end;
    rest += text.substr(from, cut.begin - from);
    from = cut.end;
  }
  return rest += text.substr(from);
}

}  // namespace backstop::split
