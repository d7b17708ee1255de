#include "dialect/common/reading.hpp"

#include <unordered_map>
#include <unordered_set>

#include "dialect/common/writing.hpp"

namespace backstop::dialect {
namespace {

// Gives each call an id that is unique and that every provider accepts, and each result its call's id and
// name.
class CallPairing {
 public:
  explicit CallPairing(Conversation& conversation) : conversation_(conversation) {}

  void take_calls(Turn& turn) {
    calls_.clear();
    by_id_.clear();
    by_name_.clear();
    for (Block& block : turn.blocks) {
      if (block.kind != Block::Kind::call) continue;
      if (!block.id.empty()) by_id_[block.id].places.push_back(calls_.size());
      by_name_[block.name].places.push_back(calls_.size());
      calls_.push_back({&block});
      // From the place in the conversation, so that it is the same on every turn and caches keep working.
      const std::string place = std::to_string(used_.size());
      if (block.id.empty()) block.id = conversation_.keep(concat({invented_call_prefix, place}));
      if (!is_portable_call_id(block.id)) block.id = conversation_.keep(portable_call_id(block.id));
      while (!used_.insert(block.id).second) {
        block.id = conversation_.keep(portable_call_id(concat({block.id, " ", place})));
      }
    }
  }

  // False if a result answers no call of the turn before.
  bool take_results(Turn& turn) {
    const auto is_result = [](const Block& block) { return block.kind == Block::Kind::result; };
    if (std::ranges::none_of(turn.blocks, is_result)) return true;
    for (Block& block : turn.blocks) {
      if (!is_result(block)) continue;
      Call* call = unanswered(by_id_[block.id]);
      if (call == nullptr) call = unanswered(by_name_[block.name]);
      if (call == nullptr) return false;
      block.id = call->block->id;
      block.name = call->block->name;
      // Providers take a mark on a result, but not inside one.
      for (Block& item : block.content) {
        if (item.cache.set) block.cache = std::exchange(item.cache, {});
      }
      call->result = &block;
    }
    std::vector<Block> ordered;
    ordered.reserve(turn.blocks.size());
    for (const Call& call : calls_) {
      if (call.result != nullptr) ordered.push_back(std::move(*call.result));
    }
    for (Block& block : turn.blocks) {
      if (!is_result(block)) ordered.push_back(std::move(block));
    }
    turn.blocks = std::move(ordered);
    return true;
  }

 private:
  struct Call {
    const Block* block = nullptr;
    Block* result = nullptr;
  };
  struct Queue {
    std::vector<std::size_t> places;
    std::size_t next = 0;
  };

  Call* unanswered(Queue& queue) {
    while (queue.next < queue.places.size()) {
      Call& call = calls_[queue.places[queue.next++]];
      if (call.result == nullptr) return &call;
    }
    return nullptr;
  }

  Conversation& conversation_;
  std::vector<Call> calls_;
  std::unordered_map<std::string_view, Queue> by_id_;
  std::unordered_map<std::string_view, Queue> by_name_;
  std::unordered_set<std::string_view> used_;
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
      pieces += std::exchange(block, text_block("")).text;
    } else if (!pieces.empty()) {
      block.text = conversation.keep(std::exchange(pieces, {}).append(block.text));
    }
  }
}

void drop_empty_text(std::vector<Block>& blocks) {
  std::erase_if(blocks,
                [](const Block& block) { return block.kind == Block::Kind::text && block.text.empty(); });
}

bool may_hold(Turn::Role role, const Block& block) {
  if (std::ranges::any_of(block.content, [](const Block& item) { return item.kind > Block::Kind::media; }))
    return false;
  if (role == Turn::Role::assistant) return block.kind != Block::Kind::result;
  return block.kind != Block::Kind::call && block.kind != Block::Kind::reasoning;
}

std::string_view type_by_extension(std::string_view url, std::string_view otherwise) {
  static constexpr Named<std::string_view> types[] = {
      {"png", "image/png"},   {"jpg", "image/jpeg"},      {"jpeg", "image/jpeg"}, {"gif", "image/gif"},
      {"webp", "image/webp"}, {"pdf", "application/pdf"}, {"txt", "text/plain"}};
  const std::string_view path = url.substr(0, url.find_first_of("?#"));
  return look_up(types, to_lower(path.substr(path.rfind('.') + 1, 5)), otherwise);
}

}  // namespace

void Faults::add(std::string message) {
  if (!first_) first_ = Error{std::move(message)};
}

void Faults::expect(json::Value value, json::Type type) {
  static constexpr Named<json::Type> types[] = {{"true or false", json::Type::boolean},
                                                {"a string", json::Type::string},
                                                {"an array", json::Type::array},
                                                {"an object", json::Type::object}};
  if (value && value.type() != type)
    add(concat({"'", value.key(), "' must be ", name_in(types, type, "a number")}));
}

json::Value Faults::last_message(json::Value messages) {
  if (!messages.is_array() || messages.size() == 0)
    add("'messages' must be an array of at least one message");
  json::Value last;
  for (const json::Value message : messages) {
    if (!message.is_object()) add("every item of 'messages' must be an object");
    last = message;
  }
  return last;
}

Result<RequestView> finish_view(RequestView&& view, const Reasoning& reasoning, const Faults& faults) {
  if (faults.first()) return *faults.first();
  view.effort = reasoning.effort;
  view.thinking_budget = reasoning.budget;
  view.slow |= view.effort >= Effort::high;
  view.has_stop = !view.stop.str().empty() || view.stop.size() > 0;

  const auto add_to_shape = [&](auto feature) {
    view.shape = view.shape * 8 + static_cast<std::uint64_t>(feature);
  };
  add_to_shape(view.dialect);
  add_to_shape(view.format);
  add_to_shape(view.tool_choice);
  add_to_shape(view.effort);
  for (const bool feature :
       {view.stream, !view.tools.empty(), view.has_other_tools, view.side_effects, view.resumes,
        view.choices > 1, view.logprobs, view.has_stop, view.slow, view.watchable, view.response.strict,
        reasoning.budget.has_value(), reasoning.automatic, reasoning.shown}) {
    add_to_shape(feature);
  }
  return std::move(view);
}

bool is_slow_tier(json::Value service_tier) {
  return service_tier && contains_any(to_lower(service_tier.str()), {"flex", "batch"});
}

ConversationBuilder::ConversationBuilder(const RequestView& request) {
  conversation_.tools.reserve(request.tools.size());
  for (const ToolView& tool : request.tools) {
    conversation_.tools.push_back({.index = conversation_.tools.size(),
                                   .name = tool.name,
                                   .description = tool.declaration["description"].str(),
                                   .parameters = tool.parameters,
                                   .cache = cache_mark(tool.declaration)});
  }
  conversation_.tool_choice = request.tool_choice;
  conversation_.forced_tool = request.forced_tool;
  conversation_.format = request.format;
  conversation_.response = request.response;
  conversation_.max_tokens = request.max_tokens;
  conversation_.prefill = request.resumes;
}

std::vector<Block>& ConversationBuilder::turn(Turn::Role role) {
  std::vector<Turn>& turns = conversation_.turns;
  if (!turns.empty() && turns.back().role != role) {
    drop_empty_text(turns.back().blocks);
    if (turns.back().blocks.empty()) turns.pop_back();
  }
  if (turns.empty() || turns.back().role != role) turns.push_back({role});
  return turns.back().blocks;
}

std::vector<Block>& ConversationBuilder::turn(std::string_view role) {
  if (role == "assistant") return turn(Turn::Role::assistant);
  if (role == "system" || role == "developer") return conversation_.system;
  if (role != "user") refuse(concat({"the role '", excerpt(role, 40), "'"}));
  return turn(Turn::Role::user);
}

void ConversationBuilder::refuse(std::string_view what) {
  faults_.add(concat({what, " cannot be translated for another kind of provider"}));
}

void ConversationBuilder::refuse_type(std::string_view type, std::string_view what) {
  refuse(concat({what, " of type '", excerpt(type, 60), "'"}));
}

void ConversationBuilder::refuse_fields(json::Value object, Words names) {
  for (const json::Value member : object) {
    const bool is_off = !member || member.is_false() || member.raw() == "\"\"" ||
                        (member.is_array() && member.size() == 0) ||
                        (member.key() == "logit_bias" && member.size() == 0);
    if (!is_off && is_one_of(member.key(), names)) refuse(concat({"'", member.key(), "'"}));
  }
}

void ConversationBuilder::allow_only(const std::vector<std::string_view>& tools) {
  const std::unordered_set<std::string_view> allowed(tools.begin(), tools.end());
  std::erase_if(conversation_.tools, [&](const Tool& tool) { return !allowed.contains(tool.name); });
}

Result<Conversation> ConversationBuilder::finish() {
  std::vector<Turn>& turns = conversation_.turns;
  drop_empty_text(conversation_.system);
  if (std::ranges::any_of(conversation_.system,
                          [](const Block& block) { return block.kind != Block::Kind::text; })) {
    refuse("system content that is not text");
  }
  CallPairing pairing(conversation_);
  for (Turn& each : turns) {
    if (!std::ranges::all_of(each.blocks, [&](const Block& block) { return may_hold(each.role, block); })) {
      refuse("a call, result or reasoning in a place that cannot hold one");
    } else if (each.role == Turn::Role::assistant) {
      join_reasoning(each, conversation_);
      drop_empty_text(each.blocks);
      pairing.take_calls(each);
    } else if (!pairing.take_results(each)) {
      refuse("a tool result that answers no call of the turn before it");
    }
  }
  if (!turns.empty()) drop_empty_text(turns.back().blocks);
  if (!turns.empty() && turns.back().blocks.empty()) turns.pop_back();
  if (turns.empty() && !conversation_.system.empty()) {
    turns.push_back({Turn::Role::user, std::exchange(conversation_.system, {})});
  }
  if (turns.empty()) refuse("a conversation with no content");
  if (faults_.first()) return *faults_.first();
  conversation_.prefill = conversation_.prefill && turns.back().role == Turn::Role::assistant;
  return std::move(conversation_);
}

Block media_block(std::string_view url, std::string_view type, std::string_view name) {
  Block block{.kind = Block::Kind::media, .name = name};
  const std::string_view head = url.substr(0, url.substr(0, 256).find(','));
  if (url.starts_with("data:") && head.size() < url.size() && head.ends_with(";base64")) {
    block.media = {.type = first_known(head.substr(5, head.find(';') - 5), type),
                   .data = url.substr(head.size() + 1)};
    if (block.media.type == "image/jpg") block.media.type = "image/jpeg";
  } else {
    block.media = {.type = type_by_extension(url, type), .url = url};
  }
  return block;
}

CacheMark cache_mark(json::Value holder) {
  const json::Value control = holder["cache_control"];
  return {control.is_object(), control["ttl"].str()};
}

std::vector<std::string_view> strings_of(json::Value one_or_many) {
  if (one_or_many.is_string()) return {one_or_many.str()};
  std::vector<std::string_view> strings;
  for (const json::Value item : one_or_many) strings.push_back(item.str());
  return strings;
}

Effort effort_named(std::string_view name) {
  static constexpr Named<Effort> efforts[] = {
      {"none", Effort::none}, {"minimal", Effort::minimal}, {"low", Effort::low}, {"medium", Effort::medium},
      {"high", Effort::high}, {"xhigh", Effort::max},       {"max", Effort::max}};
  return look_up(efforts, to_lower(name), Effort::unset);
}

Reasoning reasoning_with_budget(std::int64_t tokens) {
  if (tokens < 0) return {};  // Gemini's "automatic"
  if (tokens == 0) return {.effort = Effort::none};
  const Effort effort = tokens <= 4096 ? Effort::low : tokens <= 12288 ? Effort::medium : Effort::high;
  return {.effort = effort, .budget = tokens};
}

}  // namespace backstop::dialect
