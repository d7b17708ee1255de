#include "dialect/common/openai.hpp"
#include "dialect/common/request_writer.hpp"
#include "dialect/common/signature.hpp"
#include "dialect/common/writing.hpp"
#include "dialect/openai_chat/dialect.hpp"

namespace backstop::dialect::openai_chat {
namespace {

class RequestWriter : BasicRequestWriter {
 public:
  RequestWriter(const Conversation& conversation, const Changes& changes)
      : BasicRequestWriter(conversation, changes, Id::openai_chat,
                           {.has_json_mode = false, .has_choices = true}) {}

  Result<std::string> write() {
    out_.begin_object().key("model").string(changes_.model).key("messages").begin_array();
    if (!prompt_->system.empty()) write_message("system", prompt_->system);
    if (prompt_.quirks.strict_roles && prompt_->turns.front().role != Turn::Role::user) {
      write_message("user", {&opening_block(), 1});
    }
    for (const Turn& turn : prompt_->turns) {
      if (turn.role == Turn::Role::user) {
        write_user(turn);
      } else {
        write_assistant(turn);
      }
    }
    out_.end_array();
    write_tools();
    write_format();
    write_settings();
    return finish();
  }

 private:
  void write_media(const Block& block) {
    const Media& media = block.media;
    if (is_image(media) && is_reachable(media)) {
      out_.key("type").string("image_url").key("image_url").begin_object().key("url").string(url_of(media));
      out_.string_if("detail", media.detail).end_object();
    } else if (media.type == "application/pdf" && media.url.empty()) {
      out_.key("type").string("file").key("file").begin_object();
      out_.key("filename").string(first_known(block.name, "document.pdf"));
      out_.key("file_data").string(url_of(media)).end_object();
    } else if (is_one_of(media.type, {"audio/wav", "audio/mp3", "audio/mpeg"}) && media.url.empty()) {
      out_.key("type").string("input_audio").key("input_audio").begin_object().key("data").string(media.data);
      out_.key("format").string(media.type == "audio/wav" ? "wav" : "mp3").end_object();
    } else if (const auto text = plain_text_of(media)) {
      out_.key("type").string("text").key("text").string(*text);
    } else {
      fault_ = unsupported_media(media);
    }
  }

  void write_message(std::string_view role, std::span<const Block> blocks) {
    out_.begin_object().key("role").string(role).key("content");
    // A plain string is what every compatible server takes.
    if (!needs_cache_marks(prompt_.quirks, blocks) && !has_kind(blocks, Block::Kind::media)) {
      write_texts(out_, blocks, "\n\n");
    } else {
      out_.begin_array();
      for (const Block& block : blocks) {
        out_.begin_object();
        if (block.kind == Block::Kind::media) write_media(block);
        if (block.kind == Block::Kind::text)
          write_text(out_.key("type").string("text").key("text"), block.text);
        write_openai_cache_mark(out_, prompt_.quirks, block.cache);
        out_.end_object();
      }
      out_.end_array();
    }
    out_.end_object();
  }

  void write_result_text(const Block& result) {
    const bool marked = needs_cache_marks(prompt_.quirks, {&result, 1});
    out_.key("content");
    if (marked) out_.begin_array().begin_object().key("type").string("text").key("text");
    const auto is_empty = [](const Block& block) { return block.text.empty(); };
    if (prompt_.quirks.rewrite_history && std::ranges::all_of(result.content, is_empty)) {
      out_.string(no_output);
    } else {
      write_texts(out_, result.content, "\n");
    }
    if (!marked) return;
    write_openai_cache_mark(out_, prompt_.quirks, result.cache);
    out_.end_object().end_array();
  }

  void write_user(const Turn& turn) {
    for (const Block& block : turn.blocks) {
      if (block.kind != Block::Kind::result) break;
      out_.begin_object().key("role").string("tool");
      write_call_id("tool_call_id", block);
      write_result_text(block);
      out_.end_object();
    }
    std::vector<Block> media = media_of_results(turn);
    std::span<const Block> rest = after_results(turn);
    if (!media.empty()) {
      media.insert(media.end(), rest.begin(), rest.end());
      rest = media;
    }
    if (rest.empty()) return;
    if (prompt_.quirks.strict_roles && turn.blocks.front().kind == Block::Kind::result) {
      out_.raw(R"json({"role":"assistant","content":"(results received)"})json");
    }
    write_message("user", rest);
  }

  void write_assistant(const Turn& turn) {
    const bool has_calls = has_kind(turn.blocks, Block::Kind::call);
    const bool has_text = has_kind(turn.blocks, Block::Kind::text);
    if (has_kind(turn.blocks, Block::Kind::media)) fault_ = media_in_model_turn();
    if (!has_calls && !has_text) return;
    out_.begin_object().key("role").string("assistant").key("content");
    if (has_text || prompt_.quirks.no_null_content) {
      write_texts(out_, turn.blocks, "");
    } else {
      out_.null();
    }
    if (has_calls) write_calls(turn);
    out_.end_object();
  }

  void write_calls(const Turn& turn) {
    std::string reasoning;
    bool must_sign = prompt_.quirks.needs_call_signatures;  // Gemini behind this dialect
    out_.key("tool_calls").begin_array();
    for (const Block& block : turn.blocks) {
      if (block.kind == Block::Kind::reasoning && prompt_.quirks.needs_reasoning_content)
        reasoning += block.text.str();
      if (block.kind != Block::Kind::call) continue;
      out_.begin_object();
      write_call_id("id", block);
      out_.key("type").string("function").key("function").begin_object().key("name").string(block.name);
      write_openai_arguments(out_.key("arguments"), block, prompt_.quirks);
      out_.end_object();
      if (block.signature.from(Id::openai_chat) && !prompt_.quirks.no_signatures) {
        write_call_signature(out_, Id::openai_chat, Id::openai_chat, block.signature.value);
      } else if (must_sign) {
        write_call_signature(out_, Id::openai_chat, Id::openai_chat, placeholder_signature);
      }
      must_sign = false;
      out_.end_object();
    }
    out_.end_array();
    if (prompt_.quirks.needs_reasoning_content) out_.key("reasoning_content").string(reasoning);
  }

  void write_tools() {
    if (prompt_->tools.empty()) return;
    out_.key("tools").begin_array();
    for (const Tool& tool : prompt_->tools) {
      out_.begin_object().key("type").string("function").key("function").begin_object();
      write_openai_function(out_, prompt_, tool);
      if (prompt_.schema_of(tool).strict) out_.key("strict").boolean(true);
      out_.end_object();
      if (prompt_.quirks.cache_markers) write_cache_control(out_, tool.cache);
      out_.end_object();
    }
    out_.end_array();
    if (prompt_.tool_choice == ToolChoice::named) {
      out_.key("tool_choice").begin_object().key("type").string("function").key("function").begin_object();
      out_.key("name").string(prompt_->forced_tool).end_object().end_object();
    }
    write_openai_tool_mode(out_, prompt_);
  }

  void write_format() {
    if (prompt_.format == Format::json) out_.key("response_format").raw(R"({"type":"json_object"})");
    if (prompt_.format != Format::schema) return;
    out_.key("response_format")
        .begin_object()
        .key("type")
        .string("json_schema")
        .key("json_schema")
        .begin_object();
    write_openai_schema(out_, prompt_);
    out_.end_object().end_object();
  }

  void write_settings() {
    const Quirks& quirks = prompt_.quirks;
    const Sampling& sampling = prompt_.sampling;
    if (prompt_.max_tokens) {
      out_.key(quirks.legacy_max_tokens ? "max_tokens" : "max_completion_tokens")
          .integer(*prompt_.max_tokens);
    }
    out_.value_if("temperature", sampling.temperature).value_if("top_p", sampling.top_p);
    out_.value_if("frequency_penalty", sampling.frequency_penalty);
    out_.value_if("presence_penalty", sampling.presence_penalty);
    out_.value_if(quirks.random_seed ? "random_seed" : "seed", sampling.seed);
    if (quirks.takes_top_k) out_.value_if("top_k", sampling.top_k);
    write_strings(out_, "stop", sampling.stop);
    if (prompt_->choices > 1) out_.key("n").integer(prompt_->choices);
    const bool tools_forbid = quirks.no_reasoning_with_tools && !prompt_->tools.empty();
    if (tools_forbid && prompt_.reasoning.effort > Effort::none) changes_.note(Setting::reasoning);
    const Effort effort = tools_forbid ? Effort::none : prompt_.reasoning.effort;
    if (effort != Effort::unset) out_.key("reasoning_effort").string(openai_effort(effort));
    if (quirks.cache_markers) write_cache_control(out_, prompt_->cache);
    if (!changes_.stream) return;
    out_.key("stream").boolean(true);
    if (!quirks.no_stream_options) out_.key("stream_options").raw(R"({"include_usage":true})");
  }
};

}  // namespace

Result<std::string> Dialect::write_conversation(const Conversation& conversation,
                                                const Changes& changes) const {
  return RequestWriter(conversation, changes).write();
}

}  // namespace backstop::dialect::openai_chat
