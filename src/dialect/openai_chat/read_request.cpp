#include "dialect/common/openai.hpp"
#include "dialect/common/signature.hpp"
#include "dialect/openai_chat/dialect.hpp"

namespace backstop::dialect::openai_chat {
namespace {

Block read_part(json::Value part, ConversationBuilder& builder) {
  if (part.is_string()) return text_block(part);
  const std::string_view type = part["type"].str();
  const json::Value value = part[type];
  if (type == "text" || type == "refusal") {
    if (!value.is_string()) builder.refuse("a text part without text");
    return text_block(value);
  }
  if (type == "file") return read_openai_file(value, builder);
  if (type == "image_url") {
    Block block = media_block(first_known(value.str(), value["url"].str()), "image/*");
    block.media.detail = value["detail"].str();
    if (block.media.data.empty() && block.media.url.empty()) builder.refuse("an image without a URL");
    return block;
  }
  if (type == "input_audio") {
    const std::string_view mime = builder.conversation().keep(concat({"audio/", value["format"].str()}));
    return {.kind = Block::Kind::media, .media = {.type = mime, .data = value["data"].str()}};
  }
  // Mistral's reasoning, which no other model would read.
  if (type == "thinking") return {.kind = Block::Kind::reasoning};
  builder.refuse_type(type, "a content part");
  return {};
}

void read_content(json::Value content, std::vector<Block>& blocks, ConversationBuilder& builder) {
  if (content.is_array()) {
    for (const json::Value part : content) {
      Block& block = blocks.emplace_back(read_part(part, builder));
      block.cache = cache_mark(part);
      block.cache.set |= part["prompt_cache_breakpoint"].is_object();
    }
  } else if (content) {
    blocks.push_back(read_part(content, builder));
  }
}

Block read_call(json::Value function, std::string_view id) {
  const json::Value arguments = function["arguments"];
  return {.kind = Block::Kind::call,
          .text = arguments.is_object() ? Text(arguments.raw()) : Text(arguments),
          .id = id,
          .name = function["name"].str()};
}

Block read_tool_call(json::Value call, ConversationBuilder& builder) {
  const json::Value function = call["function"];
  const json::Value custom = function ? json::Value() : call["custom"];
  if (!function && !custom) builder.refuse_type(call["type"].str(), "a tool call");
  Block block = read_call(function ? function : custom, call["id"].str());
  if (custom) block.text = custom_call_arguments(custom["input"], builder.conversation());
  block.signature = read_call_signature(call, builder.conversation());
  return block;
}

void read_thoughts(json::Value message, std::vector<Block>& blocks, Conversation& conversation) {
  const std::size_t before = blocks.size();
  for (const json::Value detail : message["reasoning_details"]) {
    const std::string_view signature = detail["signature"].str();
    if (!is_wrapped(signature)) continue;
    blocks.push_back({.kind = Block::Kind::reasoning,
                      .text = detail["text"],
                      .signature = read_signature(signature, Id::openai_chat, conversation)});
  }
  // DeepSeek wants this back beside its calls.
  const json::Value unsigned_text = message["reasoning_content"];
  if (unsigned_text && blocks.size() == before && message["tool_calls"].size() > 0) {
    blocks.push_back({.kind = Block::Kind::reasoning, .text = unsigned_text});
  }
}

void read_assistant(json::Value message, ConversationBuilder& builder) {
  std::vector<Block>& blocks = builder.turn(Turn::Role::assistant);
  read_thoughts(message, blocks, builder.conversation());
  read_content(message["content"], blocks, builder);
  read_content(message["refusal"], blocks, builder);
  builder.refuse_fields(message, {"audio"});
  for (const json::Value image : message["images"]) blocks.push_back(read_part(image, builder));
  for (const json::Value call : message["tool_calls"]) blocks.push_back(read_tool_call(call, builder));
  if (const json::Value call = message["function_call"]) blocks.push_back(read_call(call, {}));
}

// No other dialect has a field for who is speaking, which matters only where several people are.
bool has_several_users(json::Value messages) {
  std::string_view known;
  for (const json::Value message : messages) {
    const std::string_view name = message["name"].str();
    if (name.empty() || message["role"].str() != "user") continue;
    if (!known.empty() && name != known) return true;
    known = name;
  }
  return false;
}

void read_message(json::Value message, bool names_users, ConversationBuilder& builder) {
  const std::string_view role = message["role"].str();
  if (role == "assistant") {
    read_assistant(message, builder);
  } else if (role == "tool" || role == "function") {
    Block result{
        .kind = Block::Kind::result, .id = message["tool_call_id"].str(), .name = message["name"].str()};
    read_content(message["content"], result.content, builder);

    builder.turn(Turn::Role::user).push_back(std::move(result));
  } else {
    std::vector<Block>& blocks = builder.turn(role);
    if (const std::string_view name = message["name"].str(); names_users && role == "user" && !name.empty()) {
      blocks.push_back(text_block(builder.conversation().keep(concat({name, ":"}))));
    }
    read_content(builder.required(message, "content"), blocks, builder);
  }
}

}  // namespace

Reasoning Dialect::read_reasoning(json::Value body) const {
  return read_openai_reasoning(body["reasoning_effort"], body["reasoning"]);
}

Result<Conversation> Dialect::read_conversation(const RequestView& request) const {
  const json::Value body = request.body;
  ConversationBuilder builder(request);
  builder.refuse_fields(body, {"audio", "logprobs", "logit_bias", "data_sources", "moderation", "grammar",
                               "json_schema", "guided_json", "guided_regex", "guided_choice",
                               "guided_grammar", "structured_outputs", "plugins", "documents"});
  if (body["web_search_options"]) builder.leave_out_builtin("web_search");
  read_openai_settings(body, body["response_format"], builder);
  Conversation& conversation = builder.conversation();
  conversation.choices = body["n"].integer().value_or(1);
  if (body["functions"]) {
    conversation.parallel_calls = false;
  } else if (body["tools"].size() == conversation.tools.size()) {
    auto tool = conversation.tools.begin();
    for (const json::Value declared : body["tools"]) (tool++)->cache = cache_mark(declared);
  }
  const bool names_users = has_several_users(body["messages"]);
  for (const json::Value message : body["messages"]) read_message(message, names_users, builder);
  return builder.finish();
}

}  // namespace backstop::dialect::openai_chat
