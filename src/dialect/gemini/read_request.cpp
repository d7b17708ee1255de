#include "dialect/common/reading.hpp"
#include "dialect/common/signature.hpp"
#include "dialect/gemini/dialect.hpp"
#include "dialect/gemini/fields.hpp"

namespace backstop::dialect::gemini {
namespace {

// Python's SDK writes bytes in the URL alphabet, which only Google reads.
std::string_view standard_base64(std::string_view data, Conversation& conversation) {
  if (data.size() % 4 == 0 && !contains(data, "-") && !contains(data, "_")) return data;
  std::string standard(data);
  std::ranges::replace(standard, '-', '+');
  std::ranges::replace(standard, '_', '/');
  standard.append((4 - standard.size() % 4) % 4, '=');
  return conversation.keep(std::move(standard));
}

Block read_part(json::Value part, ConversationBuilder& builder);

Block read_result(json::Value result, ConversationBuilder& builder) {
  Block block{.kind = Block::Kind::result, .id = result["id"].str(), .name = result["name"].str()};
  const json::Value response = result["response"];
  const bool is_plain_text = response.size() == 1 && response["output"].is_string();
  block.content.push_back(text_block(is_plain_text ? Text(response["output"]) : Text(response.raw())));
  block.is_error = response.size() == 1 && response["error"];
  for (const json::Value part : items(result["parts"])) {
    block.content.push_back(read_part(part, builder));
  }
  return block;
}

Block read_part(json::Value part, ConversationBuilder& builder) {
  Conversation& conversation = builder.conversation();
  const std::string_view signed_with = field(part, "thoughtSignature").str();
  const Signature signature = read_signature(signed_with, Id::gemini, conversation);
  if (field(part, "videoMetadata")) builder.refuse("'videoMetadata'");
  if (part["thought"].is_true()) {
    return {.kind = Block::Kind::reasoning, .text = part["text"], .signature = signature};
  }
  if (const json::Value call = field(part, "functionCall")) {
    return {.kind = Block::Kind::call,
            .text = call["args"] ? call["args"].raw() : std::string_view(),
            .id = call["id"].str(),
            .name = call["name"].str(),
            .signature = signature};
  }
  if (const json::Value result = field(part, "functionResponse")) return read_result(result, builder);
  if (const json::Value data = field(part, "inlineData")) {
    return {.kind = Block::Kind::media,
            .name = field(data, "displayName").str(),
            .media = {.type = field(data, "mimeType").str(),
                      .data = standard_base64(data["data"].str(), conversation)}};
  }
  if (const json::Value file = field(part, "fileData")) {
    Block block = media_block(field(file, "fileUri").str(), {});
    block.media.type = first_known(field(file, "mimeType").str(), block.media.type);
    return block;
  }
  for (const json::Value member : part) {
    if (member && is_any_spelling(member.key(),
                                  {"executablecode", "codeexecutionresult", "toolcall", "toolresponse"})) {
      return builder.builtin_work(member.key(), part);
    }
    const bool is_known =
        member.key() == "text" || member.key() == "thought" || spells(member.key(), "thoughtSignature");
    if (member && !is_known && !part["text"]) builder.refuse_type(member.key(), "a part");
  }
  return text_block(part["text"]);
}

void read_config(json::Value config, ConversationBuilder& builder) {
  Conversation& conversation = builder.conversation();
  conversation.sampling = {config["temperature"],
                           field(config, "topP"),
                           field(config, "topK"),
                           field(config, "frequencyPenalty"),
                           field(config, "presencePenalty"),
                           config["seed"],
                           strings_of(field(config, "stopSequences"))};
  conversation.choices = field(config, "candidateCount").integer().value_or(1);

  builder.refuse_fields(config, {"responseLogprobs", "response_logprobs"});
  const std::string_view type = field(config, "responseMimeType").str();
  if (!is_one_of(type, {"", "text/plain", "application/json"})) builder.refuse_type(type, "a response");
  for (const json::Value modality : field(config, "responseModalities")) {
    if (!equals_ignoring_case(modality.str(), "text")) builder.refuse_type(modality.str(), "a response");
  }
}

void read_tools(json::Value body, ConversationBuilder& builder) {
  for (const json::Value tool : items(body["tools"])) {
    for (const json::Value member : tool) {
      if (member && !spells(member.key(), "functionDeclarations")) builder.leave_out_builtin(member.key());
    }
  }
  const json::Value calling = field(field(body, "toolConfig"), "functionCallingConfig");
  const json::Value allowed = field(calling, "allowedFunctionNames");
  if (allowed.size() > 0 && builder.conversation().tool_choice != ToolChoice::named) {
    builder.allow_only(strings_of(allowed));
  }
}

}  // namespace

Reasoning Dialect::read_reasoning(json::Value body) const {
  const json::Value thinking = field(field(body, "generationConfig"), "thinkingConfig");
  if (!thinking) return {};
  const auto budget = field(thinking, "thinkingBudget").integer();
  Reasoning reasoning = reasoning_with_budget(budget.value_or(-1));
  if (const json::Value level = field(thinking, "thinkingLevel")) reasoning = {effort_named(level.str())};
  reasoning.automatic = budget == -1;
  reasoning.shown = field(thinking, "includeThoughts").is_true();
  return reasoning;
}

Result<Conversation> Dialect::read_conversation(const RequestView& request) const {
  const json::Value body = request.body;
  ConversationBuilder builder(request);
  builder.refuse_fields(body, {"cachedContent", "cached_content", "continuationToken", "continuation_token",
                               "modelArmorConfig", "model_armor_config"});
  read_config(field(body, "generationConfig"), builder);
  builder.conversation().reasoning = read_reasoning(body);
  read_tools(body, builder);
  const json::Value system = field(body, "systemInstruction");
  builder.conversation().system.push_back(text_block(system.str()));
  for (const json::Value part : items(system["parts"]))
    builder.conversation().system.push_back(read_part(part, builder));
  for (const json::Value turn : items(body["contents"])) {
    const bool from_model = is_one_of(to_lower(turn["role"].str()), {"model", "assistant"});
    if (!from_model) builder.required(turn, "parts");
    if (turn["parts"].is_string()) builder.refuse("'parts' that is not a list");
    for (const json::Value part : items(turn["parts"])) {
      Block block = read_part(part, builder);
      if (!part.is_object()) builder.refuse("a part that is not an object");
      const bool by_model = from_model && block.kind != Block::Kind::result;
      builder.turn(by_model ? Turn::Role::assistant : Turn::Role::user).push_back(std::move(block));
    }
  }
  return builder.finish();
}

}  // namespace backstop::dialect::gemini
