#include "dialect/common/openai.hpp"
#include "dialect/common/signature.hpp"
#include "dialect/openai_responses/dialect.hpp"
#include "dialect/openai_responses/stowed_items.hpp"

namespace backstop::dialect::openai_responses {
namespace {

Block read_part(json::Value part, ConversationBuilder& builder) {
  const std::string_view type = part["type"].str();
  if (is_one_of(type, {"input_text", "output_text", "text"}))
    return text_block(builder.required(part, "text"));
  if (type == "refusal") return text_block(part["refusal"].str());
  if (type == "input_file") return read_openai_file(part, builder);
  if (type != "input_image") builder.refuse_type(type, "a content part");
  if (!part["image_url"].is_string()) builder.refuse("an uploaded image");
  Block block = media_block(part["image_url"].str(), "image/*");
  if (is_one_of(part["detail"].str(), {"low", "high"})) block.media.detail = part["detail"].str();
  return block;
}

void read_content(json::Value content, std::vector<Block>& blocks, ConversationBuilder& builder) {
  if (content.is_string()) {
    blocks.push_back(text_block(content));
  } else if (content && !content.is_array()) {
    builder.refuse("content that is neither text nor a list");
  }
  for (const json::Value part : content) {
    blocks.push_back(read_part(part, builder));
    blocks.back().cache.set = part["prompt_cache_breakpoint"].is_object();
  }
}

Block read_thought(json::Value item, Conversation& conversation) {
  std::string text;
  for (const json::Value part : item[item["summary"].size() > 0 ? "summary" : "content"]) {
    text.append(text.empty() ? "" : "\n\n").append(part["text"].str());
  }
  const std::string_view encrypted = item["encrypted_content"].str();
  Block block{.kind = Block::Kind::reasoning, .text = conversation.keep(std::move(text))};
  if (is_wrapped(encrypted)) block.signature = read_signature(encrypted, Id::openai_responses, conversation);
  return block;
}

Block read_call(json::Value item, Conversation& conversation) {
  const bool is_custom = item["type"].str() == "custom_tool_call";
  return {.kind = Block::Kind::call,
          .text = is_custom ? custom_call_arguments(item["input"], conversation) : Text(item["arguments"]),
          .id = item["call_id"].str(),
          .name = qualified_name_of(item, conversation),
          .signature = read_call_signature(item, conversation)};
}

// A function has no place for what is said of its namespace.
void describe_namespaces(json::Value tools, Conversation& conversation) {
  for (const json::Value tool : tools) {
    const std::string_view description = tool["type"].str() == "namespace" ? tool["description"].str() : "";
    if (description.empty()) continue;
    conversation.system.push_back(text_block(
        conversation.keep(concat({"About the tools of ", tool["name"].str(), ": ", description}))));
  }
}

void read_item(json::Value item, ConversationBuilder& builder) {
  const std::string_view type = item["type"].str();
  if (type == "message" || type.empty()) {
    read_content(builder.required(item, "content"), builder.turn(item["role"].str()), builder);
  } else if (type == "reasoning") {
    Block block = read_thought(item, builder.conversation());
    // Without either, it would only split the turn around it.
    if (!block.text.empty() || !block.signature.value.empty())
      builder.turn("assistant").push_back(std::move(block));
  } else if (type == "function_call" || type == "custom_tool_call") {
    builder.turn("assistant").push_back(read_call(item, builder.conversation()));
  } else if (type == "additional_tools") {
    // The view has listed those that the caller runs.
    read_builtin_tools(item["tools"], builder);
    describe_namespaces(item["tools"], builder.conversation());
  } else if (is_one_of(type, {"web_search_call", "tool_search_call"})) {
    builder.turn("assistant")
        .push_back(builder.builtin_work(type, item, ConversationBuilder::Builtin::optional));
  } else if (type == "tool_search_output") {
    builder.turn("user").push_back(text_block("[The tools that were found are now on offer.]"));
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    Block result{.kind = Block::Kind::result, .id = item["call_id"].str()};
    read_content(item["output"], result.content, builder);
    builder.turn("user").push_back(std::move(result));
  } else if (type.ends_with("_call") || type.ends_with("_call_output") || type.starts_with("mcp_")) {
    // A generated image is no text.
    if (item["result"] || item["output"]["image_url"]) builder.refuse_type(type, "an input item");
    builder.turn(type.ends_with("_output") ? "user" : "assistant")
        .push_back(builder.builtin_work(type, item));
  } else {
    builder.refuse_type(type, "an input item");
  }
}

void read_reference(std::string_view id, const StowedItems& stowed, ConversationBuilder& builder) {
  Conversation& conversation = builder.conversation();
  const json::Value item = stowed.find(id);
  if (item["type"].str() == "reasoning") {
    builder.turn("assistant").push_back(read_thought(item, conversation));
  } else if (item) {
    for (const json::Value part : item["content"]) {
      const std::string_view text = first_known(part["text"].str(), part["refusal"].str());
      builder.turn("assistant").push_back(text_block(conversation.keep(std::string(text))));
    }
  } else if (!id.starts_with("rs_")) {  // OpenAI's reasoning is of no use to another model
    builder.refuse("a reference to an item that OpenAI has stored ('store': false avoids those)");
  }
}

}  // namespace

Reasoning Dialect::read_reasoning(json::Value body) const {
  return read_openai_reasoning({}, body["reasoning"]);
}

Result<Conversation> Dialect::read_conversation(const RequestView& request) const {
  const json::Value body = request.body;
  ConversationBuilder builder(request);
  builder.refuse_fields(body, {"previous_response_id", "conversation", "prompt", "background", "moderation"});
  if (body["top_logprobs"].integer() > 0) builder.refuse("'top_logprobs'");
  read_openai_settings(body, body["text"]["format"], builder);
  read_content(body["instructions"], builder.conversation().system, builder);
  describe_namespaces(body["tools"], builder.conversation());
  const json::Value input = body["input"];
  if (input.is_string()) read_content(input, builder.turn("user"), builder);
  const StowedItems stowed(input);
  for (const json::Value item : input) {
    if (is_reference(item)) {
      read_reference(item["id"].str(), stowed, builder);
    } else {
      read_item(item, builder);
    }
  }
  return builder.finish();
}

}  // namespace backstop::dialect::openai_responses
