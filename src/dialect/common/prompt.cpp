#include "dialect/common/prompt.hpp"

#include "backstop/core/buffer.hpp"
#include "dialect/common/reading.hpp"
#include "dialect/common/writing.hpp"

namespace backstop::dialect {
namespace {

SentSchema sent_or_own(const SentSchema& sent, const SchemaView& own) {
  if (!sent.text.empty() || !own.schema) return sent;
  return {own.schema.raw(), sent.strict, own.gemini_typed};
}

std::size_t size_of(const std::vector<Block>& blocks) {
  constexpr std::size_t framing = 96;
  std::size_t size = 0;
  for (const Block& block : blocks) {
    size += framing + block.text.as_written().size() + block.media.data.size() +
            block.signature.value.size() + size_of(block.content);
  }
  return size;
}

}  // namespace

Prompt::Prompt(const Conversation& conversation, const Changes& changes, Id dialect, Api api)
    : quirks(changes.quirks),
      format(conversation.format),
      response(sent_or_own(changes.response, conversation.response)),
      tool_choice(conversation.tools.empty() ? ToolChoice::automatic : conversation.tool_choice),
      max_tokens(limit_of(conversation.max_tokens, changes)),
      sampling(conversation.sampling),
      reasoning(conversation.reasoning),
      original_(conversation),
      changes_(changes),
      params_(changes.params) {
  fit_last_turn(api);
  if (dialect == Id::bedrock || quirks.no_bare_files) add_text_to_bare_files();
  const bool has_error_flag =
      dialect == Id::anthropic || dialect == Id::gemini || (dialect == Id::bedrock && quirks.claude);
  if (!has_error_flag) put_errors_in_words();
  if (conversation.choices > 1 && !api.has_choices) obstacle_ = Error{"this provider gives only one choice"};
  if (!conversation.needed_builtin.empty() && !changes.drop_builtin_tools) {
    obstacle_ = Error{concat(
        {"a tool of type '", excerpt(conversation.needed_builtin, 60),
         "' cannot be translated for another kind of provider ('builtin_tools: drop' serves without it)"})};
  }
  if (conversation.lacks_builtins) changes.note(Mend::builtin_tools_left_out);
  if (conversation.mended) changes.note(Mend::history_mended);
  fit_settings(dialect);

  if (format == Format::schema && (changes.json_mode_only || response.text.empty())) format = Format::json;
  const bool excluded = format != Format::text && must_ask_for_json(changes, !conversation.tools.empty());
  if (!changes.instruction.empty()) {
    instruct(changes.instruction);
  } else if (excluded || (format == Format::json && !api.has_json_mode)) {
    instruct(std::string(json_in_words));
  }
  if (excluded) format = Format::text;
  if (!conversation.response_description.empty() &&
      (format != Format::schema || !api.has_schema_description)) {
    instruct(concat({"About the JSON that you answer with: ", conversation.response_description}));
  }
  if (quirks.lacks(Setting::forced_tool) &&
      (tool_choice == ToolChoice::required || tool_choice == ToolChoice::named)) {
    instruct(forced_tool_in_words(conversation.forced_tool));
    changes.note(Setting::forced_tool);
    tool_choice = ToolChoice::automatic;
  }
  if (changes.repair) {
    add_turn(Turn::Role::assistant, changes.repair->output);
    add_turn(Turn::Role::user, changes.repair->complaint);
  }
  if (!changes.nonce.empty()) add_nonce();
  if (quirks.no_system_text && !(*this)->system.empty()) {
    std::vector<Turn>& turns = edit().turns;
    if (turns.front().role != Turn::Role::user) turns.insert(turns.begin(), Turn{});
    turns.front().blocks.insert(turns.front().blocks.begin(), edit().system.begin(), edit().system.end());
    edit().system.clear();
  }
}

void Prompt::fit_settings(Id dialect) {
  params_.apply(sampling, reasoning);
  const auto must_go = [&](Setting setting, bool is_there) {
    if (is_there && quirks.lacks(setting)) changes_.note(setting);
    return quirks.lacks(setting);
  };
  const auto fit = [&](Setting setting, json::Value& value) {
    if (must_go(setting, static_cast<bool>(value))) value = {};
  };
  fit(Setting::temperature, sampling.temperature);
  fit(Setting::top_p, sampling.top_p);
  fit(Setting::top_k, sampling.top_k);
  fit(Setting::seed, sampling.seed);
  fit(Setting::penalties, sampling.frequency_penalty);
  fit(Setting::penalties, sampling.presence_penalty);
  if (!take_refused_stops(sampling.stop, quirks, dialect).empty()) changes_.note(Setting::some_stops);
  if (must_go(Setting::reasoning, is_given(reasoning))) reasoning = {};
  if (quirks.always_reasons && reasoning.effort == Effort::none) reasoning.effort = Effort::minimal;
  parallel_calls = must_go(Setting::parallel_calls, !original_.parallel_calls) || original_.parallel_calls;
}

CacheMark Prompt::cache_mark_of(const CacheMark& mark) const {
  if (!mark.set || !quirks.lacks(Setting::cache_marks)) return mark;
  changes_.note(Setting::cache_marks);
  return {};
}

Conversation& Prompt::edit() {
  if (!changed_) changed_ = original_;
  return *changed_;
}

void Prompt::instruct(std::string text) { edit().system.push_back(text_block(edit().keep(std::move(text)))); }

void Prompt::add_turn(Turn::Role role, std::string_view text) {
  if (trim(text).empty()) return;
  std::vector<Turn>& turns = edit().turns;
  if (turns.back().role != role) turns.push_back({role});
  turns.back().blocks.push_back(text_block(text));
}

// In OpenAI's dialects the model may have had the last word, and then simply speaks again.
void Prompt::fit_last_turn(Api api) {
  const Turn& last = original_.turns.back();
  if (last.role != Turn::Role::assistant) return;
  if (original_.prefill && (!api.has_prefill || quirks.no_prefill)) {
    obstacle_ = Error{"this provider cannot continue a prefilled answer"};
  } else if (quirks.no_prefill) {
    add_turn(Turn::Role::user, "(continue)");
  } else if (api.has_prefill && last.blocks.back().kind == Block::Kind::text) {
    // Claude refuses to go on from white space.
    const std::string_view text = last.blocks.back().text;
    edit().turns.back().blocks.back().text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  }
}

// Bedrock always asks this for a document, and others at times for any file.
void Prompt::add_text_to_bare_files() {
  const auto needs_text = [&](const Block& block) {
    return block.kind == Block::Kind::media && (quirks.no_bare_files || !is_image(block.media));
  };
  const auto holds_file = [&](const Block& block) {
    return needs_text(block) || std::ranges::any_of(block.content, needs_text);
  };
  const auto is_text = [](const Block& block) {
    return block.kind == Block::Kind::text && !trim(block.text.str()).empty();
  };
  for (std::size_t at = 0; at < original_.turns.size(); ++at) {
    const Turn& turn = original_.turns[at];
    if (turn.role == Turn::Role::user && std::ranges::any_of(turn.blocks, holds_file) &&
        std::ranges::none_of(turn.blocks, is_text)) {
      edit().turns[at].blocks.push_back(text_block("(see the document)"));
    }
  }
}

// Or else the model would take a tool's failure for its result.
void Prompt::put_errors_in_words() {
  for (std::size_t turn = 0; turn < original_.turns.size(); ++turn) {
    for (std::size_t at = 0; at < original_.turns[turn].blocks.size(); ++at) {
      if (!original_.turns[turn].blocks[at].is_error) continue;
      std::vector<Block>& content = edit().turns[turn].blocks[at].content;
      if (content.empty() || content.front().kind != Block::Kind::text) {
        content.insert(content.begin(), text_block("Error"));
      } else if (const std::string_view text = content.front().text;
                 !contains(to_lower(text.substr(0, 32)), "error")) {
        content.front().text = edit().keep(concat({"Error: ", text}));
      }
    }
  }
}

void Prompt::add_nonce() {
  Conversation& conversation = edit();
  const std::string_view nonce = changes_.nonce;
  const auto is_user = [](const Turn& turn) { return turn.role == Turn::Role::user; };
  const auto first = std::ranges::find_if(conversation.turns, is_user);
  const bool has_user = first != conversation.turns.end();
  if (has_user && changes_.nonce_at_end) {
    const auto last = std::find_if(conversation.turns.rbegin(), conversation.turns.rend(), is_user);
    last->blocks.push_back(text_block(nonce));
    return;
  }
  std::vector<Block>& blocks = conversation.system.empty() && has_user ? first->blocks : conversation.system;
  const auto place =
      std::ranges::find_if(blocks, [](const Block& block) { return block.kind != Block::Kind::result; });
  if (place != blocks.end() && place->kind == Block::Kind::text) {
    place->text = conversation.keep(concat({nonce, place->text}));
  } else {
    blocks.insert(place, text_block(nonce));
  }
}

SentSchema Prompt::schema_of(const Tool& tool) const {
  SentSchema sent = sent_or_own(
      tool.index < changes_.tools.size() ? changes_.tools[tool.index] : SentSchema{}, tool.parameters);
  sent.strict = sent.strict && !sent.text.empty() && !quirks.lacks(Setting::strict_tools);
  return sent;
}

std::string Prompt::buffer() const {
  std::size_t size = 512 + response.text.size() + size_of((*this)->system);
  for (const Turn& turn : (*this)->turns) size += size_of(turn.blocks);
  for (const Tool& tool : (*this)->tools)
    size += 128 + tool.description.as_written().size() + schema_of(tool).text.size();
  std::string text;
  make_room(text, size);
  return text;
}

std::string forced_tool_in_words(std::string_view tool) {
  return tool.empty() ? "Answer by calling a tool." : concat({"Answer by calling the tool ", tool, "."});
}

std::optional<std::int64_t> limit_of(std::optional<std::int64_t> callers, const Changes& changes) {
  auto limit = changes.max_tokens ? changes.max_tokens : callers;
  if (!limit) limit = changes.quirks.room_for_output ? changes.quirks.room_for_output : changes.ceiling;
  if (!limit) return std::nullopt;
  return std::min({*limit, changes.ceiling.value_or(*limit), changes.quirks.room_for_output.value_or(*limit),
                   changes.quirks.max_output_tokens.value_or(*limit)});
}

std::int64_t required_limit(const Quirks& quirks) {
  constexpr std::int64_t taken_by_current_models = 32000;
  constexpr std::int64_t taken_by_all_models = 4096;
  if (quirks.omit_default_limit)
    return std::min(taken_by_all_models, quirks.max_output_tokens.value_or(INT64_MAX));
  return quirks.max_output_tokens.value_or(taken_by_current_models);
}

std::int64_t budget_of(const Reasoning& reasoning) {
  // One for each Effort.
  static constexpr std::int64_t budgets[] = {0, 0, 1024, 2048, 8192, 16384, 24576};
  return reasoning.budget.value_or(budgets[static_cast<std::size_t>(reasoning.effort)]);
}

std::string_view level_of(Effort effort) {
  if (effort == Effort::medium) return "medium";
  return effort < Effort::medium ? "low" : "high";
}

}  // namespace backstop::dialect
