#include "dialect/anthropic/dialect.hpp"
#include "dialect/common/reading.hpp"
#include "dialect/common/signature.hpp"

namespace backstop::dialect::anthropic {
namespace {

using Builtin = ConversationBuilder::Builtin;

void read_content(json::Value content, std::vector<Block>& blocks, ConversationBuilder& builder);

void read_media(json::Value block, std::vector<Block>& blocks, ConversationBuilder& builder) {
  const json::Value source = block["source"];
  const std::string_view type = source["type"].str();
  const bool is_image = block["type"].str() == "image";
  if (block["citations"]["enabled"].is_true()) builder.refuse("a document with citations");
  const bool is_text = type == "text" || type == "content";
  if (is_text) blocks.push_back(text_block(block["title"].str()));
  blocks.push_back(text_block(block["context"].str()));
  if (type == "base64") {
    blocks.push_back({.kind = Block::Kind::media,
                      .name = block["title"].str(),
                      .media = {.type = source["media_type"].str(), .data = source["data"].str()}});
  } else if (type == "url") {
    blocks.push_back(
        media_block(source["url"].str(), is_image ? "image/*" : "application/pdf", block["title"].str()));
  } else if (is_text) {
    read_content(source[type == "text" ? "data" : "content"], blocks, builder);
  } else {
    builder.refuse(type == "file" ? "an uploaded file" : "a file from such a source");
  }
}

void read_block(json::Value block, std::vector<Block>& blocks, ConversationBuilder& builder) {
  const std::string_view type = block["type"].str();
  if (type == "text") {
    blocks.push_back(text_block(builder.required(block, "text")));
  } else if (type == "image" || type == "document") {
    read_media(block, blocks, builder);
  } else if (type == "thinking" || type == "redacted_thinking") {
    const std::string_view signed_with = block[type == "thinking" ? "signature" : "data"].str();
    Signature signature = read_signature(signed_with, Id::anthropic, builder.conversation());
    signature.redacted |= type != "thinking";
    blocks.push_back({.kind = Block::Kind::reasoning, .text = block["thinking"], .signature = signature});
  } else if (type == "tool_use") {
    blocks.push_back({.kind = Block::Kind::call,
                      .text = block["input"].raw(),
                      .id = block["id"].str(),
                      .name = block["name"].str(),
                      .signature = read_call_signature(block, builder.conversation())});
  } else if (type == "tool_result") {
    Block result{.kind = Block::Kind::result,
                 .id = block["tool_use_id"].str(),
                 .is_error = block["is_error"].is_true()};
    read_content(block["content"], result.content, builder);
    blocks.push_back(std::move(result));
  } else if (type == "tool_reference") {
    blocks.push_back(text_block(
        builder.conversation().keep(concat({"[The tool ", block["tool_name"].str(), " is on offer.]"}))));
  } else if (type.ends_with("_tool_use") || type.ends_with("_tool_result")) {
    const bool finds_tools =
        type.starts_with("tool_search") || block["name"].str().starts_with("tool_search");
    blocks.push_back(builder.builtin_work(type, block, finds_tools ? Builtin::optional : Builtin::needed));
  } else {
    builder.refuse_type(type, "a content block");
  }
  if (const CacheMark mark = cache_mark(block); mark.set && !blocks.empty()) blocks.back().cache = mark;
}

void read_content(json::Value content, std::vector<Block>& blocks, ConversationBuilder& builder) {
  if (content.is_string()) {
    blocks.push_back(text_block(content));
  } else if (content && !content.is_array()) {
    builder.refuse("content that is neither text nor a list");
  }
  for (const json::Value block : content) read_block(block, blocks, builder);
}

}  // namespace

Reasoning Dialect::read_reasoning(json::Value body) const {
  const std::string_view type = body["thinking"]["type"].str();
  if (type == "disabled") return {Effort::none};
  Reasoning reasoning = reasoning_with_budget(body["thinking"]["budget_tokens"].integer().value_or(-1));
  if (!reasoning.budget) reasoning.effort = effort_named(body["output_config"]["effort"].str());
  reasoning.automatic = type == "adaptive";
  reasoning.shown = !type.empty() && body["thinking"]["display"].str() != "omitted";
  return reasoning;
}

Result<Conversation> Dialect::read_conversation(const RequestView& request) const {
  const json::Value body = request.body;
  ConversationBuilder builder(request);
  builder.refuse_fields(body, {"mcp_servers", "container"});
  for (const json::Value tool : body["tools"]) {
    const std::string_view type = tool["type"].str();
    if (is_one_of(type, {"", "custom"})) continue;
    // The tools that a search would find are all declared.
    builder.leave_out_builtin(type, type.starts_with("tool_search") ? Builtin::optional : Builtin::needed);
  }
  Conversation& conversation = builder.conversation();
  conversation.sampling = {.temperature = body["temperature"],
                           .top_p = body["top_p"],
                           .top_k = body["top_k"],
                           .stop = strings_of(body["stop_sequences"])};
  conversation.reasoning = read_reasoning(body);
  conversation.parallel_calls = !body["tool_choice"]["disable_parallel_tool_use"].is_true();
  conversation.cache = cache_mark(body);
  for (Tool& tool : conversation.tools) {
    const json::Value examples = request.tools[tool.index].declaration["input_examples"];
    if (examples.size() == 0) continue;
    tool.description = conversation.keep(concat({tool.description, "\n\nExample inputs: ", examples.raw()}));
  }
  read_content(body["system"], conversation.system, builder);
  for (const json::Value message : body["messages"]) {
    read_content(builder.required(message, "content"), builder.turn(message["role"].str()), builder);
  }
  return builder.finish();
}

}  // namespace backstop::dialect::anthropic
