#include "split/blocks.hpp"

#include <algorithm>
#include <array>

namespace backstop::split {
namespace {

constexpr auto file_types = std::to_array<std::string_view>(
    {"image_url", "input_audio", "video_url", "file", "input_image", "input_file", "image", "document"});
constexpr auto gemini_file_members =
    std::to_array<std::string_view>({"inlineData", "inline_data", "fileData", "file_data"});

bool is_file(json::Value part) {
  return std::ranges::count(file_types, part["type"].str()) > 0 ||
         std::ranges::any_of(gemini_file_members,
                             [&](std::string_view name) { return part[name].is_object(); });
}

json::Value content_of(json::Value message) {
  return message["parts"] ? message["parts"] : message["content"];
}

// `message` is missing where the content cannot be left out, as a tool's result cannot.
void add_content(json::Value content, json::Value message, std::size_t turn, std::vector<Block>& blocks) {
  if (content.is_string()) blocks.push_back({.text = content, .part = message, .turn = turn});
  if (!content.is_array()) return;
  for (const json::Value part : content) {
    if (part["type"].str() == "tool_result") {
      add_content(part["content"], {}, turn, blocks);
    } else if (const bool file = is_file(part); file || part["text"].is_string()) {
      blocks.push_back({.text = file ? json::Value() : part["text"],
                        .part = part,
                        .message = message,
                        .siblings = content.size(),
                        .turn = turn});
    }
  }
}

// An answer is JSON. Other words, such as "Send the rest", leave the items before them open.
bool gives_answer(json::Value message, const dialect::RequestView& request) {
  const auto holds_json = [](json::Value text) {
    return text.str().find_first_of("{[") != std::string_view::npos;
  };
  const auto calls_for_answer = [&](json::Value call) {
    if (!request.forces_tool() || !call["name"].is_string()) return false;
    return request.forced_tool.empty() || call["name"].str() == request.forced_tool;
  };
  const json::Value content = content_of(message);
  return holds_json(content) || (message["call_id"] && calls_for_answer(message)) ||
         std::ranges::any_of(message["tool_calls"],
                             [&](json::Value call) { return calls_for_answer(call["function"]); }) ||
         std::ranges::any_of(content, [&](json::Value part) {
           return holds_json(part["text"]) || calls_for_answer(part) ||
                  calls_for_answer(part["functionCall"]) || calls_for_answer(part["function_call"]);
         });
}

}  // namespace

// The dialects' names do not clash, so one walk reads them all.
Blocks blocks_of(const dialect::RequestView& request) {
  const json::Value body = request.body;
  Blocks blocks;
  for (const json::Value system : {body["system"], body["instructions"], body["systemInstruction"]["parts"],
                                   body["system_instruction"]["parts"]}) {
    add_content(system, {}, 0, blocks.system);
  }

  json::Value messages = body["messages"];
  if (request.dialect == dialect::Id::openai_responses) messages = body["input"];
  if (request.dialect == dialect::Id::gemini) messages = body["contents"];
  if (!messages.is_array()) {
    add_content(messages.is_string() ? messages : content_of(messages), {}, 0, blocks.unanswered);
    return blocks;
  }
  std::size_t turn = 0;
  for (const json::Value message : messages) {
    const std::string_view role = message["role"].str();
    const std::string_view type = message["type"].str();
    if (role == "system" || role == "developer") {
      add_content(content_of(message), message, 0, blocks.system);
    } else if (role == "assistant" || role == "model" || type == "function_call") {
      ++turn;
      if (gives_answer(message, request)) blocks.unanswered.clear();
    } else if (role == "tool" || role == "function") {
      add_content(content_of(message), {}, turn, blocks.unanswered);
    } else if (type == "function_call_output") {
      add_content(message["output"], {}, turn, blocks.unanswered);
    } else if (type.empty() || type == "message") {
      add_content(content_of(message), message, turn, blocks.unanswered);
    }
  }
  return blocks;
}

}  // namespace backstop::split
