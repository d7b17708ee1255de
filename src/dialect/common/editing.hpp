#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "backstop/core/json_splice.hpp"
#include "backstop/dialect/request.hpp"

// Shared by the edits of a request that stays in its dialect.
namespace backstop::dialect {

// Parses `body` and applies the edits that `edit` makes. For edits that could fall on earlier ones.
void revise(std::string& body, const std::function<void(json::Value, json::Splice&)>& edit);
// Merges the object `patch` into `body`: objects member by member, and null removes a member.
void merge_into(std::string& body, std::string_view patch);
void erase_all(json::Value object, std::string_view key, json::Splice& splice);  // every copy of a key

// Where one dialect keeps its prompt. Each edit is given the request as the one before it left it.
struct PromptEdits {
  void (*instruct)(json::Value body, std::string_view text, json::Splice& splice);
  void (*add_turn)(json::Value body, bool from_model, std::string_view text, json::Splice& splice);
  void (*add_nonce)(json::Value body, std::string_view nonce, bool at_end, json::Splice& splice);
};

// Appends `body` with `splice` applied, and then the instruction, the repair turn and the nonce.
void write_edited(json::Value body, const json::Splice& splice, const Changes& changes,
                  const PromptEdits& edits, std::string& out, Loan* loan);

void edit_stream_flag(const RequestView& request, const Changes& changes, json::Splice& splice);
void edit_model_and_stream(const RequestView& request, const Changes& changes, json::Splice& splice);

// Puts each tool's new schema under `key` of its declaration, beside `strict`.
void edit_tools(const RequestView& request, const Changes& changes, std::string_view key,
                json::Splice& splice);
void edit_schema(json::Value holder, std::string_view key, const SchemaView& own, const SentSchema& sent,
                 json::Splice& splice);

// Adds text to content that is a string, or a list of parts whose text parts have the type `part_type`.
// At the end of a list it becomes a part of its own, which stays outside the cached prefix.
void add_to_content(json::Value content, std::string_view text, bool at_end, std::string_view part_type,
                    json::Splice& splice);
// The same, as a paragraph at the end.
void add_paragraph(json::Value content, std::string_view text, std::string_view part_type,
                   json::Splice& splice);

std::string text_message(std::string_view role, std::string_view text);
// For dialects whose turns are `messages`.
void add_message(json::Value body, bool from_model, std::string_view text, json::Splice& splice);

// The first or the last message that has content and one of these roles.
json::Value message_of(json::Value messages, std::string_view role, std::string_view other_role, bool last);

}  // namespace backstop::dialect
