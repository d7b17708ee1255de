#include "dialect/common/openai.hpp"
#include "dialect/common/request_writer.hpp"
#include "dialect/common/writing.hpp"
#include "dialect/openai_responses/dialect.hpp"

namespace backstop::dialect::openai_responses {
namespace {

class RequestWriter : BasicRequestWriter {
 public:
  RequestWriter(const Conversation& conversation, const Changes& changes)
      : BasicRequestWriter(conversation, changes, Id::openai_responses, {.has_json_mode = false}) {}

  Result<std::string> write() {
    out_.begin_object().key("model").string(changes_.model);
    // JSON mode looks for the word JSON in the input alone, and `instructions` can carry no cache mark.
    const bool system_in_input =
        prompt_.format == Format::json || needs_cache_marks(prompt_.quirks, prompt_->system);
    if (!prompt_->system.empty() && !system_in_input)
      write_texts(out_.key("instructions"), prompt_->system, "\n\n");
    out_.key("input").begin_array();
    if (!prompt_->system.empty() && system_in_input) write_message("system", prompt_->system);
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
  void write_part(const Block& block) {
    const Media& media = block.media;
    const auto text = plain_text_of(media);
    out_.begin_object().key("type");
    if (block.kind == Block::Kind::text || text) {
      write_text(out_.string("input_text").key("text"), text ? Text(*text) : block.text);
    } else if (is_image(media)) {
      out_.string("input_image")
          .key("image_url")
          .string(url_of(media))
          .key("detail")
          .string(first_known(media.detail, "auto"));
    } else {
      if (media.type.starts_with("audio/") || media.type.starts_with("video/") || media.type.empty()) {
        fault_ = unsupported_media(media);
      }
      out_.string("input_file").key(media.url.empty() ? "file_data" : "file_url").string(url_of(media));
      if (media.url.empty()) out_.key("filename").string(first_known(block.name, "document.pdf"));
    }
    if (!is_reachable(media)) fault_ = unsupported_media(media);
    write_openai_cache_mark(out_, prompt_.quirks, block.cache);
    out_.end_object();
  }

  void write_content(std::span<const Block> blocks) {
    if (!has_kind(blocks, Block::Kind::media) && !needs_cache_marks(prompt_.quirks, blocks)) {
      write_texts(out_, blocks, "\n\n");
      return;
    }
    out_.begin_array();
    for (const Block& block : blocks) write_part(block);
    out_.end_array();
  }

  void write_message(std::string_view role, std::span<const Block> blocks) {
    out_.begin_object().key("role").string(role).key("content");
    write_content(blocks);
    out_.end_object();
  }

  void write_user(const Turn& turn) {
    for (const Block& block : turn.blocks) {
      if (block.kind != Block::Kind::result) break;
      out_.begin_object()
          .key("type")
          .string("function_call_output")
          .key("call_id")
          .string(block.id)
          .key("output");
      write_content(block.content);
      out_.end_object();
    }
    if (const auto rest = after_results(turn); !rest.empty()) write_message("user", rest);
  }

  bool is_own(const Block& block) const {
    return block.signature.from(Id::openai_responses) && !prompt_.quirks.no_signatures;
  }

  void write_assistant(const Turn& turn) {
    if (has_kind(turn.blocks, Block::Kind::media)) fault_ = media_in_model_turn();
    const std::span<const Block> blocks = turn.blocks;
    if (has_kind(blocks, Block::Kind::text)) {
      write_texts(out_.begin_object().key("role").string("assistant").key("content"), blocks, "");
      out_.end_object();
    }
    // A reasoning item and the call that it led to are accepted only together. A call's signature is its item
    // id.
    const auto first_call = std::ranges::find(blocks, Block::Kind::call, &Block::kind);
    const bool can_pair =
        first_call != blocks.end() && is_own(*first_call) && !has_kind(blocks, Block::Kind::text);
    bool has_reasoning = false;
    for (auto block = blocks.begin(); block != blocks.end(); ++block) {
      if (block->kind == Block::Kind::reasoning && can_pair && block < first_call && is_own(*block)) {
        write_reasoning(*block);
        has_reasoning = true;
      } else if (block->kind == Block::Kind::call) {
        out_.begin_object().key("type").string("function_call");
        if (has_reasoning && is_own(*block)) out_.key("id").string(block->signature.value);
        out_.key("call_id").string(block->id).key("name").string(block->name);
        write_openai_arguments(out_.key("arguments"), *block, prompt_.quirks);
        out_.end_object();
      }
    }
  }

  void write_reasoning(const Block& block) {
    out_.begin_object()
        .key("type")
        .string("reasoning")
        .string_if("id", block.signature.item)
        .key("summary")
        .begin_array();
    if (!block.text.empty())
      out_.begin_object().key("type").string("summary_text").key("text").string(block.text).end_object();
    out_.end_array().key("encrypted_content").string(block.signature.value).end_object();
  }

  void write_tools() {
    if (prompt_->tools.empty()) return;
    out_.key("tools").begin_array();
    for (const Tool& tool : prompt_->tools) {
      write_openai_function(out_.begin_object().key("type").string("function"), prompt_, tool);
      // Left unsaid, it would mean strict.
      out_.key("strict").boolean(prompt_.schema_of(tool).strict).end_object();
    }
    out_.end_array();
    if (prompt_.tool_choice == ToolChoice::named) {
      out_.key("tool_choice")
          .begin_object()
          .key("type")
          .string("function")
          .key("name")
          .string(prompt_->forced_tool)
          .end_object();
    }
    write_openai_tool_mode(out_, prompt_);
  }

  void write_format() {
    if (prompt_.format == Format::text) return;
    out_.key("text").begin_object().key("format").begin_object();
    out_.key("type").string(prompt_.format == Format::json ? "json_object" : "json_schema");
    if (prompt_.format == Format::schema) write_openai_schema(out_, prompt_);
    out_.end_object().end_object();
  }

  void write_settings() {
    if (prompt_.max_tokens) out_.key("max_output_tokens").integer(std::max(*prompt_.max_tokens, least_limit));
    out_.value_if("temperature", prompt_.sampling.temperature).value_if("top_p", prompt_.sampling.top_p);
    const Reasoning& reasoning = prompt_.reasoning;
    if (reasoning.effort != Effort::unset || reasoning.shown) {
      out_.key("reasoning").begin_object();
      if (reasoning.effort != Effort::unset) out_.key("effort").string(openai_effort(reasoning.effort));
      out_.string_if("summary", reasoning.shown ? "auto" : "").end_object();
    }
    // The caller's own API would have stored nothing.
    out_.key("store").boolean(false);
    if (!prompt_->tools.empty() && !prompt_.quirks.lacks(Setting::reasoning) &&
        !prompt_.quirks.lacks(Setting::hints))
      out_.key("include").raw(R"(["reasoning.encrypted_content"])");
    if (changes_.stream) out_.key("stream").boolean(true);
  }
};

}  // namespace

Result<std::string> Dialect::write_conversation(const Conversation& conversation,
                                                const Changes& changes) const {
  return RequestWriter(conversation, changes).write();
}

}  // namespace backstop::dialect::openai_responses
