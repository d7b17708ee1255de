#pragma once

#include <span>
#include <string>

#include "backstop/core/json_writer.hpp"
#include "backstop/dialect/dialect.hpp"
#include "dialect/common/prompt.hpp"
#include "dialect/common/reading.hpp"

// What OpenAI's two APIs share. Chat nests an object under its type, where Responses writes it flat.
namespace backstop::dialect {

inline json::Value nested_or_flat(json::Value holder, std::string_view type) {
  return holder[type].is_object() ? holder[type] : holder;
}

void view_openai_function(json::Value declaration, RequestView& view, Faults& faults);
void view_openai_custom_tool(json::Value declaration, RequestView& view, Faults& faults);
void view_openai_tool_choice(json::Value choice, RequestView& view);
void view_openai_format(json::Value format, RequestView& view, Faults& faults);
Reasoning read_openai_reasoning(json::Value effort, json::Value reasoning);  // reasoning_effort, reasoning
void read_builtin_tools(json::Value tools, ConversationBuilder& builder);
// The arguments of the function that stands for a custom tool.
Text custom_call_arguments(json::Value input, Conversation& conversation);
// Of a call or a tool choice.
std::string_view qualified_name_of(json::Value holder, Conversation& conversation);
void read_openai_settings(json::Value body, json::Value format, ConversationBuilder& builder);
// A file part's file_data, file_url and filename.
Block read_openai_file(json::Value file, ConversationBuilder& builder);

// The members of a function, and of a JSON schema format.
void write_openai_function(json::Writer& out, const Prompt& prompt, const Tool& tool);
void write_openai_schema(json::Writer& out, const Prompt& prompt);
// `tool_choice` where it is a word, and `parallel_tool_calls`.
void write_openai_tool_mode(json::Writer& out, const Prompt& prompt);
// As a string, which is how both APIs take them.
void write_openai_arguments(json::Writer& out, const Block& call, const Quirks& quirks);
// Whether `blocks` must be written as parts, so that they can carry their cache marks.
bool needs_cache_marks(const Quirks& quirks, std::span<const Block> blocks);
void write_openai_cache_mark(json::Writer& out, const Quirks& quirks, const CacheMark& mark);
std::string_view openai_effort(Effort effort);

}  // namespace backstop::dialect
