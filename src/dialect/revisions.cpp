// The last steps of writing a request, which are the same in every dialect. Each is taken only where the
// policy or a refusal calls for it, since it reads the body again.
#include <algorithm>
#include <unordered_set>
#include <utility>

#include "backstop/core/json_escapes.hpp"
#include "backstop/core/json_writer.hpp"
#include "backstop/dialect/dialect.hpp"
#include "dialect/common/editing.hpp"
#include "dialect/common/names.hpp"
#include "dialect/common/prompt.hpp"
#include "dialect/common/settings.hpp"
#include "dialect/common/words.hpp"
#include "dialect/common/writing.hpp"
#include "dialect/gemini/fields.hpp"

namespace backstop::dialect {
namespace {

bool holds_history(json::Value member) {
  return is_any_spelling(member.key(),
                         {"messages", "system", "input", "instructions", "contents", "systeminstruction"});
}

// The history in `body`, read and written as if for another provider. Nothing if it cannot be.
std::optional<std::string> rewritten_history(json::Value body, const CallerDialect& dialect,
                                             const Quirks& quirks) {
  // The rest of the history is then at the provider, and a result may answer a call there.
  if (body["previous_response_id"] || body["conversation"] || body["cachedContent"] ||
      body["cached_content"]) {
    return std::nullopt;
  }
  json::Splice splice;
  for (const json::Value member : body) {
    if (!holds_history(member)) splice.erase(member);
  }
  json::Document history;
  if (!history.adopt(splice.apply(body))) return std::nullopt;
  const auto view = dialect.view_request(history.root());
  if (!view) return std::nullopt;
  const auto conversation = dialect.read_conversation(*view);
  if (!conversation || conversation->lacks_builtins) return std::nullopt;
  auto written = dialect.write_conversation(*conversation, {.quirks = quirks});
  return written ? std::optional(std::move(*written)) : std::nullopt;
}

void rewrite_history(std::string& body, const CallerDialect& dialect, const Changes& changes) {
  revise(body, [&](json::Value root, json::Splice& splice) {
    auto history = rewritten_history(root, dialect, changes.quirks);
    json::Document written;
    if (!history || !written.adopt(std::move(*history))) return;
    for (const json::Value member : root) {
      if (holds_history(member) && !written.root()[member.key()]) splice.erase(member);
    }
    for (const json::Value member : written.root()) {
      if (holds_history(member)) splice.set(root, member.key(), std::string(member.raw()));
    }
    changes.note(Mend::history_mended);
  });
}

bool is_builtin_tool(json::Value tool) {
  if (const json::Value type = tool["type"])
    return !is_one_of(type.str(), {"function", "custom", "namespace"});
  return std::ranges::none_of(tool, [](json::Value member) {
    return is_any_spelling(member.key(), {"name", "function", "functiondeclarations"});
  });
}

void drop_builtin_tools(std::string& body, const Changes& changes) {
  revise(body, [&](json::Value root, json::Splice& splice) {
    splice.erase(root["web_search_options"]);
    for (const json::Value tool : root["tools"]) {
      if (tool.is_object() && is_builtin_tool(tool)) splice.erase(tool);
    }
    if (splice.empty()) return;
    changes.note(Mend::builtin_tools_left_out);
    if (!std::ranges::all_of(root["tools"], is_builtin_tool)) return;
    for (const std::string_view key :
         {"tools", "tool_choice", "parallel_tool_calls", "toolConfig", "tool_config"}) {
      erase_all(root, key, splice);
    }
  });
}

// The limit is on a function's own description, so all of it moves to that of its parameters.
void shorten_description(json::Value function, json::Splice& splice) {
  constexpr std::size_t longest = 1024;
  const std::string_view description = function["description"].str();
  const std::string_view start = first_characters(description, longest);
  const json::Value parameters = function["parameters"];
  if (start.size() == description.size() || !parameters.is_object()) return;
  splice.set(function, "description", json::quote(start));
  splice.set(parameters, "description",
             json::quote(trim(concat({description, "\n\n", parameters["description"].str()}))));
}

void make_declarations_plain(json::Value request, json::Splice& splice) {
  std::unordered_set<std::string_view> names;
  const auto is_repeat = [&](json::Value function) {
    return function["name"] && !names.insert(function["name"].str()).second;
  };
  for (const json::Value tool : request["tools"]) {
    const json::Value function = tool["function"] ? tool["function"] : tool;
    if (is_repeat(function)) splice.erase(tool);
    for (const json::Value declaration : gemini::field(tool, "functionDeclarations")) {
      if (is_repeat(declaration)) splice.erase(declaration);
    }
    if (tool["type"].str() != "function") continue;
    if (function["parameters"].size() == 0) {
      splice.set(function, "parameters", std::string(no_parameters));
    } else {
      shorten_description(function, splice);
    }
  }
}

void finish_body(std::string& body, Renaming renaming, bool whole_characters, const Changes& changes) {
  if (changes.quirks.plain_declarations) revise(body, make_declarations_plain);
  if (renaming.tools || renaming.parameters) {
    revise(body, [&](json::Value root, json::Splice& splice) {
      make_names_plain(root, renaming, splice);
      if (!splice.empty()) changes.note(Mend::names_changed);
    });
  }
  if (whole_characters && json::replace_lone_surrogates(body)) changes.note(Mend::history_mended);
  if (changes.quirks.thinks_only_in_streams && !changes.stream) {
    merge_into(body, R"({"enable_thinking":false})");
    changes.note(Setting::reasoning);
  }
  merge_into(body, changes.extra_body);
}

bool has_odd_tool_name(const Conversation& conversation) {
  const auto is_odd_call = [](const Block& block) {
    return block.kind == Block::Kind::call && !is_plain_tool_name(block.name);
  };
  return std::ranges::any_of(conversation.tools,
                             [](const Tool& tool) { return !is_plain_tool_name(tool.name); }) ||
         std::ranges::any_of(conversation.turns,
                             [&](const Turn& turn) { return std::ranges::any_of(turn.blocks, is_odd_call); });
}

void note_lowered_limit(std::optional<std::int64_t> callers, std::optional<std::int64_t> bound,
                        const Changes& changes) {
  if (bound && callers > bound) changes.note(Mend::limit_lowered);
}

}  // namespace

Result<std::string> ProviderDialect::write_request(const Conversation& conversation,
                                                   const Changes& changes) const {
  auto body = write_conversation(conversation, changes);
  if (!body) return body;
  note_lowered_limit(conversation.max_tokens, limit_of(conversation.max_tokens, changes), changes);
  const Renaming renaming{.tools = changes.quirks.plain_tool_names || has_odd_tool_name(conversation),
                          .parameters = changes.quirks.plain_parameter_names};
  finish_body(*body, renaming, true, changes);
  return body;
}

void CallerDialect::edit_request(const RequestView& request, const Changes& changes, std::string& out,
                                 Loan* loan) const {
  const Quirks& quirks = changes.quirks;
  const Settings settings = settings_to_rewrite(request, changes);
  const Renaming renaming{.tools = quirks.plain_tool_names, .parameters = quirks.plain_parameter_names};
  const bool drops_builtins = quirks.only_function_tools && changes.drop_builtin_tools;
  note_lowered_limit(request.max_tokens, quirks.room_for_output, changes);
  const bool asks_for_json = quirks.no_json_mode && request.format == Format::json;
  const bool revises_tools =
      renaming.tools || renaming.parameters || quirks.plain_declarations || drops_builtins;
  const bool revises_history = quirks.rewrite_history || quirks.whole_characters;
  if (settings.empty() && !asks_for_json && !revises_tools && !revises_history &&
      !quirks.thinks_only_in_streams && changes.extra_body.empty()) {
    splice_request(request, changes, out, loan);
    return;
  }

  Changes worded = changes;
  if (asks_for_json && !std::exchange(worded.json_mode_only, true)) worded.instruction += json_in_words;
  if (settings.has(Setting::forced_tool) && request.forces_tool()) {
    if (!worded.instruction.empty()) worded.instruction += "\n\n";
    worded.instruction += forced_tool_in_words(request.forced_tool);
  }
  std::string body;
  splice_request(request, worded, body, nullptr);
  if (quirks.rewrite_history) rewrite_history(body, *this, changes);
  if (drops_builtins) drop_builtin_tools(body, changes);
  if (!settings.empty()) rewrite_settings(body, settings, request, changes);
  finish_body(body, renaming, quirks.whole_characters, changes);
  out += body;
}

}  // namespace backstop::dialect
