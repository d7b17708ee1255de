#include "dialect/common/reading.hpp"

#include <memory_resource>
#include <unordered_map>
#include <unordered_set>

#include "backstop/core/json_writer.hpp"
#include "dialect/common/history.hpp"

namespace backstop::dialect {
namespace {

// A function has no place for a grammar, so that goes into its description.
Text description_of(const ToolView& tool, Conversation& conversation) {
  const Text own = tool.declaration["description"];
  if (!tool.custom) return own;
  const json::Value format = tool.declaration["format"];
  const json::Value grammar = format["grammar"] ? format["grammar"] : format;
  std::string text =
      concat({own, own.empty() ? "" : "\n\n",
              "Put this tool's whole input, as plain text, in the parameter `", custom_tool_parameter, "`."});
  if (grammar["definition"]) {
    text +=
        concat({" It must match this ", grammar["syntax"].str(), " grammar:\n", grammar["definition"].str()});
  }
  return conversation.keep(std::move(text));
}

// Without what only its issuer can read.
void write_readable(json::Value value, json::Writer& out) {
  if (value.is_object()) {
    out.begin_object();
    for (const json::Value member : value) {
      if (!contains_any(to_lower(member.key()), {"encrypted", "signature"}))
        write_readable(member, out.key(member.key()));
    }
    out.end_object();
  } else if (value.is_array()) {
    out.begin_array();
    for (const json::Value item : value) write_readable(item, out);
    out.end_array();
  } else {
    out.value(value);
  }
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
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_map<std::string_view, const ToolView*> by_name(request.tools.size(), &memory);
  for (std::size_t index = 0; index < request.tools.size(); ++index) {
    const ToolView& tool = request.tools[index];
    // Most providers refuse a name that is declared twice.
    if (const auto [known, is_new] = by_name.try_emplace(tool.name, &tool); !is_new) {
      if (known->second->space != tool.space) refuse("a tool whose name is also in another namespace");
      continue;
    }
    conversation_.tools.push_back({.index = index,
                                   .name = tool.name,
                                   .description = description_of(tool, conversation_),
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

json::Value ConversationBuilder::required(json::Value holder, std::string_view key) {
  const json::Value member = holder[key];
  if (!member.exists()) refuse(concat({"a message or part without '", key, "'"}));
  return member;
}

void ConversationBuilder::refuse_fields(json::Value object, Words names) {
  for (const json::Value member : object) {
    const bool is_off = !member || member.is_false() || member.raw() == "\"\"" ||
                        (member.is_array() && member.size() == 0) ||
                        (member.key() == "logit_bias" && member.size() == 0);
    if (!is_off && is_one_of(member.key(), names)) refuse(concat({"'", member.key(), "'"}));
  }
}

void ConversationBuilder::leave_out_builtin(std::string_view type, Builtin need) {
  conversation_.lacks_builtins = true;
  if (need == Builtin::needed) conversation_.needed_builtin = first_known(conversation_.needed_builtin, type);
}

Block ConversationBuilder::builtin_work(std::string_view type, json::Value work, Builtin need) {
  leave_out_builtin(type, need);
  std::string text = "[A built-in tool's work: ";
  json::Writer out(text);
  write_readable(work, out);
  return text_block(conversation_.keep(text + "]"));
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
  for (const Turn& each : turns) {
    if (!std::ranges::all_of(each.blocks, [&](const Block& block) { return may_hold(each.role, block); })) {
      refuse("a call, result or reasoning in a place that cannot hold one");
    }
  }
  if (faults_.first()) return *faults_.first();
  mend_history(conversation_);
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
