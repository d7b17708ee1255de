#include "dialect/common/request_writer.hpp"
#include "dialect/common/signature.hpp"
#include "dialect/common/words.hpp"
#include "dialect/common/writing.hpp"
#include "dialect/gemini/dialect.hpp"
#include "dialect/gemini/fields.hpp"

namespace backstop::dialect::gemini {
namespace {

class RequestWriter : BasicRequestWriter {
 public:
  RequestWriter(const Conversation& conversation, const Changes& changes)
      : BasicRequestWriter(conversation, changes, Id::gemini,
                           {.has_choices = true, .has_schema_description = false}) {}

  Result<std::string> write() {
    out_.begin_object();
    if (!prompt_->system.empty()) {
      out_.key("systemInstruction");
      write_turn({}, prompt_->system);
    }
    out_.key("contents").begin_array();
    // A call must follow a turn of the user's.
    if (has_kind(prompt_->turns.front().blocks, Block::Kind::call)) write_turn("user", {&opening_block(), 1});
    for (const Turn& turn : prompt_->turns) {
      if (turn.role == Turn::Role::user) {
        write_user(turn);
      } else {
        write_turn("model", turn.blocks);
      }
    }
    out_.end_array();
    write_tools();
    write_config();
    out_.string_if("continuationToken", changes_.continuation);
    return finish();
  }

 private:
  // The results are a turn of their own, with as many parts as there were calls.
  void write_user(const Turn& turn) {
    const std::span<const Block> rest = after_results(turn);
    const std::span<const Block> results(turn.blocks.data(), turn.blocks.size() - rest.size());
    write_turn("user", results);
    write_turn("user", media_of_results(turn));
    write_turn("user", rest);
  }

  void write_turn(std::string_view role, std::span<const Block> blocks) {
    const auto is_sent = [](const Block& block) { return block.kind != Block::Kind::reasoning; };
    if (std::ranges::none_of(blocks, is_sent)) return;
    out_.begin_object().string_if("role", role).key("parts").begin_array();
    bool first_call = true;
    for (const Block& block : blocks) {
      if (!is_sent(block)) continue;
      out_.begin_object();
      if (block.kind == Block::Kind::text) write_text(out_.key("text"), block.text);
      if (block.kind == Block::Kind::media) write_media(block.media);
      if (block.kind == Block::Kind::call) write_call(block, std::exchange(first_call, false));
      if (block.kind == Block::Kind::result) write_result(block);
      out_.end_object();
    }
    out_.end_array().end_object();
  }

  void write_media(const Media& media) {
    // Vertex insists on a type, and looks at the bytes of an image anyway.
    const std::string_view type = media.type == "image/*" ? "image/jpeg" : media.type;
    if (media.url.starts_with("data:")) fault_ = unsupported_media(media);
    out_.key(media.url.empty() ? "inlineData" : "fileData").begin_object().string_if("mimeType", type);
    out_.key(media.url.empty() ? "data" : "fileUri").string(first_known(media.url, media.data));
    out_.end_object();
  }

  void write_id_and_name(const Block& block) {
    if (!prompt_.quirks.no_call_ids && !is_invented_id(block.id)) out_.key("id").string(block.id);
    out_.key("name").string(block.name);
  }

  void write_call(const Block& call, bool first) {
    out_.key("functionCall").begin_object();
    write_id_and_name(call);
    write_call_arguments(out_.key("args"), call);
    out_.end_object();
    if (call.signature.from(Id::gemini) && !prompt_.quirks.no_signatures) {
      out_.key("thoughtSignature").string(call.signature.value);
    } else if (first) {
      out_.key("thoughtSignature").string(placeholder_signature);
    }
  }

  void write_result(const Block& result) {
    out_.key("functionResponse").begin_object();
    write_id_and_name(result);
    out_.key("response");
    const Text text = result.content.size() == 1 ? result.content.front().text : Text();
    const bool looks_like_object = text.as_written().starts_with('{') && trim(text.str()).ends_with('}');
    // Gemini would take a "$ref" for a reference to media.
    if (!result.is_error && looks_like_object && !contains(text, "$ref") && scratch_.parse(text)) {
      out_.raw(text);
    } else {
      write_texts(out_.begin_object().key(result.is_error ? "error" : "output"), result.content, "\n");
      out_.end_object();
    }
    out_.end_object();
  }

  void write_tools() {
    if (prompt_->tools.empty()) return;
    out_.key("tools").begin_array().begin_object().key("functionDeclarations").begin_array();
    for (const Tool& tool : prompt_->tools) {
      write_description(out_.begin_object().key("name").string(tool.name), tool);
      const SentSchema schema = prompt_.schema_of(tool);
      if (!schema.text.empty())
        out_.key(schema.gemini_typed ? "parameters" : "parametersJsonSchema").raw(schema.text);
      out_.end_object();
    }
    out_.end_array().end_object().end_array();
    if (prompt_.tool_choice == ToolChoice::automatic) return;
    out_.key("toolConfig").begin_object().key("functionCallingConfig").begin_object();
    out_.key("mode").string(prompt_.tool_choice == ToolChoice::none ? "NONE" : "ANY");
    if (prompt_.tool_choice == ToolChoice::named)
      write_strings(out_, "allowedFunctionNames", {&prompt_->forced_tool, 1});
    out_.end_object().end_object();
  }

  void write_config() {
    const Sampling& sampling = prompt_.sampling;
    out_.key("generationConfig").begin_object();
    if (prompt_.max_tokens) out_.key("maxOutputTokens").integer(*prompt_.max_tokens);
    out_.value_if("temperature", sampling.temperature)
        .value_if("topP", sampling.top_p)
        .value_if("topK", sampling.top_k);
    out_.value_if("frequencyPenalty", sampling.frequency_penalty)
        .value_if("presencePenalty", sampling.presence_penalty);
    // Gemini's seed has 32 bits.
    if (const auto seed = sampling.seed.integer()) out_.key("seed").integer(static_cast<std::int32_t>(*seed));
    write_strings(out_, "stopSequences", sampling.stop);
    if (prompt_->choices > 1) out_.key("candidateCount").integer(prompt_->choices);
    if (prompt_.format != Format::text) out_.key("responseMimeType").string("application/json");
    if (prompt_.format == Format::schema) {
      out_.key(prompt_.response.gemini_typed ? "responseSchema" : "responseJsonSchema")
          .raw(prompt_.response.text);
    }
    write_thinking(prompt_.reasoning);
    out_.end_object();
  }

  void write_thinking(const Reasoning& reasoning) {
    constexpr std::int64_t least_budget = 512;
    constexpr std::int64_t most_budget = 24576;  // the range that every 2.5 model takes
    if (reasoning.effort == Effort::unset && !reasoning.shown) return;
    out_.key("thinkingConfig").begin_object();
    if (reasoning.effort == Effort::none) {
      out_.key("thinkingBudget").integer(0);
    } else if (reasoning.effort != Effort::unset && prompt_.quirks.reasons_by_budget) {
      out_.key("thinkingBudget").integer(std::clamp(budget_of(reasoning), least_budget, most_budget));
    } else if (reasoning.effort != Effort::unset) {
      out_.key("thinkingLevel").string(level_of(reasoning.effort));
    }
    if (reasoning.shown && reasoning.effort != Effort::none) out_.key("includeThoughts").boolean(true);
    out_.end_object();
  }
};

}  // namespace

Result<std::string> Dialect::write_conversation(const Conversation& conversation,
                                                const Changes& changes) const {
  return RequestWriter(conversation, changes).write();
}

}  // namespace backstop::dialect::gemini
