#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "backstop/core/result.hpp"
#include "backstop/dialect/conversation.hpp"
#include "dialect/common/settings.hpp"

namespace backstop::dialect {

// A conversation as one attempt sends it: with the attempt's changes, and without what the model refuses.
// The turns are copied, as views, only if the attempt changes them.
class Prompt {
 public:
  // What sets an API apart before its writer starts.
  struct Api {
    bool has_json_mode = true;  // that needs no word about JSON in the prompt
    bool has_prefill = false;
    bool has_choices = false;
    bool has_schema_description = true;
  };
  Prompt(const Conversation& conversation, const Changes& changes, Id dialect, Api api);

  // Why this API cannot honour the request, if it cannot.
  const std::optional<Error>& obstacle() const { return obstacle_; }

  const Conversation* operator->() const { return changed_ ? &*changed_ : &original_; }
  SentSchema schema_of(const Tool& tool) const;
  CacheMark cache_mark_of(const CacheMark& mark) const;  // unset if the model has refused marks
  void note_left_out(Setting setting) const { changes_.note(setting); }
  // Room for the request, so that a large one is not moved as it grows.
  std::string buffer() const;

  const Quirks& quirks;
  Format format = Format::text;
  SentSchema response;
  ToolChoice tool_choice = ToolChoice::automatic;
  std::optional<std::int64_t> max_tokens;
  Sampling sampling;
  Reasoning reasoning;
  bool parallel_calls = true;

 private:
  Conversation& edit();
  void instruct(std::string text);
  void add_turn(Turn::Role role, std::string_view text);
  void fit_last_turn(Api api);
  void add_text_to_bare_files();
  void put_errors_in_words();
  void fit_settings(Id dialect);
  void add_nonce();

  const Conversation& original_;
  const Changes& changes_;
  ParamChoices params_;
  std::optional<Conversation> changed_;
  std::optional<Error> obstacle_;
};

inline constexpr std::string_view json_in_words = "Answer with JSON and nothing else.";
// For a model that cannot be forced. With no `tool`, any will do.
std::string forced_tool_in_words(std::string_view tool);

// The limit that a translated request carries, given the caller's.
std::optional<std::int64_t> limit_of(std::optional<std::int64_t> callers, const Changes& changes);
// For an API that needs a limit where nobody chose one.
std::int64_t required_limit(const Quirks& quirks);

// Whether the attempt must leave JSON output to the instruction, since the model has no JSON mode or none
// beside tools.
inline bool must_ask_for_json(const Changes& changes, bool has_tools) {
  return changes.quirks.no_json_mode || (has_tools && changes.quirks.no_schema_with_tools);
}

std::int64_t budget_of(const Reasoning& reasoning);
std::string_view level_of(Effort effort);  // low, medium or high, which every API knows

}  // namespace backstop::dialect
