#include "dialect/common/history.hpp"

#include <algorithm>
#include <utility>

#include <list>
#include <memory_resource>
#include <unordered_map>
#include <unordered_set>

#include "dialect/common/reading.hpp"
#include "dialect/common/writing.hpp"

namespace backstop::dialect {
namespace {

bool is_result_block(const Block& block) { return block.kind == Block::Kind::result; }

// Gives each call an id that is unique and that every provider accepts, and one result with its id and name.
class CallPairing {
 public:
  explicit CallPairing(Conversation& conversation) : conversation_(conversation) {}

  void take_calls(Turn& turn) {
    calls_.clear();
    for (Block& block : turn.blocks) {
      if (block.kind != Block::Kind::call) continue;
      calls_.push_back({.block = &block, .callers_id = block.id});
      // From the place in the conversation, so that it is the same on every turn and caches keep working.
      const auto place = [&] { return std::to_string(used_.size()); };
      if (block.id.empty()) block.id = conversation_.keep(concat({invented_call_prefix, place()}));
      if (!is_portable_call_id(block.id)) block.id = conversation_.keep(portable_call_id(block.id));
      while (!used_.insert(block.id).second) {
        block.id = conversation_.keep(portable_call_id(concat({block.id, " ", place()})));
        conversation_.mended |= !calls_.back().callers_id.empty();
      }
    }
  }

  void take_results(Turn& turn) {
    if (!is_in_order(turn)) put_in_order(turn);
    for (std::size_t at = 0; at < calls_.size(); ++at) {
      Block& result = turn.blocks[at];
      result.id = calls_[at].block->id;
      result.name = calls_[at].block->name;
      // Providers take a mark on a result, but not inside one.
      for (Block& item : result.content) {
        if (item.cache.set) result.cache = std::exchange(item.cache, {});
      }
    }
  }

 private:
  struct Call {
    const Block* block = nullptr;
    std::string_view callers_id;
    Block* result = nullptr;
  };
  using CallsByWord = std::unordered_map<std::string_view, std::list<Call*>>;

  // As nearly every turn is.
  bool is_in_order(const Turn& turn) const {
    if (turn.blocks.size() < calls_.size()) return false;
    for (std::size_t at = 0; at < turn.blocks.size(); ++at) {
      const Block& block = turn.blocks[at];
      if (is_result_block(block) != (at < calls_.size())) return false;
      if (at >= calls_.size()) continue;
      if (block.id != calls_[at].callers_id || (block.id.empty() && block.name != calls_[at].block->name))
        return false;
    }
    return true;
  }

  static bool answer(std::list<Call*>& calls, Block& result) {
    while (!calls.empty() && calls.front()->result != nullptr) calls.pop_front();
    if (!calls.empty()) calls.front()->result = &result;
    return !calls.empty();
  }

  void put_in_order(Turn& turn) {
    CallsByWord by_id;
    CallsByWord by_name;
    for (Call& call : calls_) {
      if (!call.callers_id.empty()) by_id[call.callers_id].push_back(&call);
      by_name[call.block->name].push_back(&call);
    }
    // Ids first, so that a stray result cannot take a call by its name from the one that has its id.
    std::vector<bool> answers(turn.blocks.size());
    for (std::size_t at = 0; at < turn.blocks.size(); ++at) {
      Block& block = turn.blocks[at];
      answers[at] = is_result_block(block) && answer(by_id[block.id], block);
    }
    std::vector<Block> rest;
    for (std::size_t at = 0; at < turn.blocks.size(); ++at) {
      Block& block = turn.blocks[at];
      if (!is_result_block(block)) {
        rest.push_back(std::move(block));
      } else if (!answers[at] && !answer(by_name[block.name], block)) {
        add_as_text(block, rest);
      }
    }
    std::vector<Block> ordered;
    ordered.reserve(calls_.size() + rest.size());
    for (const Call& call : calls_)
      ordered.push_back(call.result != nullptr ? std::move(*call.result) : missing_result());
    std::ranges::move(rest, std::back_inserter(ordered));
    turn.blocks = std::move(ordered);
  }

  void add_as_text(Block& result, std::vector<Block>& blocks) {
    conversation_.mended = true;
    blocks.push_back(text_block(
        conversation_.keep(concat({"[Result of ", first_known(result.name, "an earlier tool call"), ":]"}))));
    drop_empty_text(result.content);
    std::ranges::move(result.content, std::back_inserter(blocks));
  }

  Block missing_result() {
    conversation_.mended = true;
    return {.kind = Block::Kind::result, .content = {text_block("(no result was recorded for this call)")}};
  }

  Conversation& conversation_;
  std::vector<Call> calls_;  // of the last turn of the model's
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_set<std::string_view> used_{&memory_};
};

// A stream can hand a caller reasoning in pieces, with the signature on the last.
void join_reasoning(Turn& turn, Conversation& conversation) {
  std::string pieces;
  for (std::size_t at = 0; at < turn.blocks.size(); ++at) {
    Block& block = turn.blocks[at];
    if (block.kind != Block::Kind::reasoning) continue;
    const bool goes_on = block.signature.value.empty() && at + 1 < turn.blocks.size() &&
                         turn.blocks[at + 1].kind == Block::Kind::reasoning &&
                         !turn.blocks[at + 1].signature.redacted;
    if (goes_on) {
      pieces += std::exchange(block, text_block("")).text.str();
    } else if (!pieces.empty()) {
      block.text = conversation.keep(std::exchange(pieces, {}).append(block.text.str()));
    }
  }
}

// By the first bytes, where they are those of a type that providers check.
std::string_view sniffed_type(std::string_view base64) {
  static constexpr Named<std::string_view> starts[] = {{"iVBORw0KGg", "image/png"},
                                                       {"/9j/", "image/jpeg"},
                                                       {"R0lGOD", "image/gif"},
                                                       {"JVBERi", "application/pdf"}};
  for (const auto& [start, type] : starts) {
    if (base64.starts_with(start)) return type;
  }
  const bool is_webp =
      base64.starts_with("UklGR") && base64_decode(base64.substr(0, 16)).value_or("").ends_with("WEBP");
  return is_webp ? "image/webp" : "";
}

void correct_media_types(std::vector<Block>& blocks, Conversation& conversation) {
  for (Block& block : blocks) {
    correct_media_types(block.content, conversation);
    if (block.kind != Block::Kind::media) continue;
    const std::string_view type = sniffed_type(block.media.data);
    if (type.empty() || type == block.media.type) continue;
    block.media.type = type;
    conversation.mended = true;
  }
}

}  // namespace

void mend_history(Conversation& conversation) {
  std::vector<Turn>& turns = conversation.turns;
  // The user's turn that answers the last calls may be empty for now.
  if (!turns.empty() && has_kind(turns.back().blocks, Block::Kind::call)) turns.push_back({Turn::Role::user});
  CallPairing pairing(conversation);
  for (Turn& turn : turns) {
    correct_media_types(turn.blocks, conversation);
    if (turn.role == Turn::Role::assistant) {
      join_reasoning(turn, conversation);
      drop_empty_text(turn.blocks);
      pairing.take_calls(turn);
    } else {
      pairing.take_results(turn);
    }
  }
}

void drop_empty_text(std::vector<Block>& blocks) {
  std::erase_if(blocks,
                [](const Block& block) { return block.kind == Block::Kind::text && block.text.empty(); });
}

}  // namespace backstop::dialect
