#include "dialect/anthropic/dialect.hpp"
#include "dialect/common/claude.hpp"
#include "dialect/common/request_writer.hpp"
#include "dialect/common/writing.hpp"

namespace backstop::dialect::anthropic {
namespace {

class RequestWriter : BasicRequestWriter {
 public:
  RequestWriter(const Conversation& conversation, const Changes& changes)
      : BasicRequestWriter(conversation, changes, Id::anthropic,
                           {.has_json_mode = false, .has_prefill = true, .has_schema_description = false}) {}

  Result<std::string> write() {
    out_.begin_object();
    if (prompt_.quirks.claude_on_vertex) {
      out_.key("anthropic_version").string(vertex_version);
    } else {
      out_.key("model").string(changes_.model);
    }
    write_blocks("system", prompt_->system);
    out_.key("messages").begin_array();
    for (const Turn& turn : prompt_->turns) {
      if (!has_content(turn.blocks)) continue;
      const bool from_user = turn.role == Turn::Role::user;
      if (!from_user && has_kind(turn.blocks, Block::Kind::media)) fault_ = media_in_model_turn();
      out_.begin_object().key("role").string(from_user ? "user" : "assistant");
      write_blocks("content", turn.blocks);
      out_.end_object();
    }
    out_.end_array();
    write_tools();
    write_settings();
    return finish();
  }

 private:
  bool takes(const Block& block) const { return claude_takes(block, prompt_, Id::anthropic); }
  bool has_content(std::span<const Block> blocks) const {
    return std::ranges::any_of(blocks, [&](const Block& block) { return takes(block); });
  }

  void write_blocks(std::string_view key, std::span<const Block> blocks) {
    if (!has_content(blocks)) return;
    out_.key(key).begin_array();
    for (const Block& block : blocks) {
      if (!takes(block)) continue;
      out_.begin_object().key("type");
      write_block(block);
      if (block.kind != Block::Kind::reasoning) write_cache_control(out_, prompt_.cache_mark_of(block.cache));
      out_.end_object();
    }
    out_.end_array();
  }

  // From the value of its `type` on.
  void write_block(const Block& block) {
    switch (block.kind) {
      case Block::Kind::text:
        write_text(out_.string("text").key("text"), block.text);
        break;
      case Block::Kind::media:
        write_media(block);
        break;
      case Block::Kind::reasoning:
        if (block.signature.redacted) {
          out_.string("redacted_thinking").key("data").string(block.signature.value);
        } else {
          write_text(out_.string("thinking").key("thinking"), block.text);
          out_.key("signature").string(block.signature.value);
        }
        break;
      case Block::Kind::call:
        out_.string("tool_use").key("id").string(block.id).key("name").string(block.name);
        write_call_arguments(out_.key("input"), block);
        break;
      case Block::Kind::result:
        out_.string("tool_result").key("tool_use_id").string(block.id);
        write_blocks("content", block.content);
        if (block.is_error && !has_content(block.content)) out_.key("content").string(no_output);
        if (block.is_error) out_.key("is_error").boolean(true);
        break;
    }
  }

  void write_media(const Block& block) {
    const Media& media = block.media;
    const auto text = plain_text_of(media);
    const bool is_known =
        is_one_of(media.type, {"image/jpeg", "image/png", "image/gif", "image/webp", "application/pdf"}) ||
        (media.type == "image/*" && !media.url.empty());
    if (!(is_known || text) || !is_reachable(media)) fault_ = unsupported_media(media);
    out_.string(is_image(media) ? "image" : "document").key("source").begin_object().key("type");
    if (text) {
      out_.string("text").key("media_type").string("text/plain").key("data").string(*text);
    } else if (media.url.empty()) {
      out_.string("base64").key("media_type").string(media.type).key("data").string(media.data);
    } else {
      out_.string("url").key("url").string(media.url);
    }
    out_.end_object();
    if (!is_image(media)) out_.string_if("title", block.name);
  }

  void write_tools() {
    static constexpr Named<ToolChoice> choices[] = {
        {"none", ToolChoice::none}, {"any", ToolChoice::required}, {"tool", ToolChoice::named}};
    if (prompt_->tools.empty()) return;
    out_.key("tools").begin_array();
    for (const Tool& tool : prompt_->tools) {
      const SentSchema schema = prompt_.schema_of(tool);
      write_description(out_.begin_object().key("name").string(tool.name), tool);
      out_.key("input_schema").raw(first_known(schema.text, no_parameters));
      if (schema.strict) out_.key("strict").boolean(true);
      write_cache_control(out_, prompt_.cache_mark_of(tool.cache));
      out_.end_object();
    }
    out_.end_array();
    const bool one_at_a_time = !prompt_.parallel_calls && prompt_.tool_choice != ToolChoice::none;
    if (prompt_.tool_choice == ToolChoice::automatic && !one_at_a_time) return;
    out_.key("tool_choice").begin_object().key("type").string(name_in(choices, prompt_.tool_choice, "auto"));
    if (prompt_.tool_choice == ToolChoice::named) out_.key("name").string(prompt_->forced_tool);
    if (one_at_a_time) out_.key("disable_parallel_tool_use").boolean(true);
    out_.end_object();
  }

  void write_settings() {
    const ClaudeSettings settings(prompt_, Id::anthropic);
    out_.key("max_tokens").integer(settings.max_tokens);
    if (!settings.temperature.empty()) out_.key("temperature").raw(settings.temperature);
    if (!settings.top_p.empty()) out_.key("top_p").raw(settings.top_p);
    if (!settings.top_k.empty()) out_.key("top_k").raw(settings.top_k);
    write_strings(out_, "stop_sequences", prompt_.sampling.stop);
    settings.write_thinking(out_);
    if (prompt_.format == Format::schema || !settings.effort.empty()) {
      out_.key("output_config").begin_object().string_if("effort", settings.effort);
      if (prompt_.format == Format::schema) {
        out_.key("format").begin_object().key("type").string("json_schema");
        out_.key("schema").raw(prompt_.response.text).end_object();
      }
      out_.end_object();
    }
    write_cache_control(out_, prompt_.cache_mark_of(prompt_->cache));
    if (changes_.stream) out_.key("stream").boolean(true);
  }
};

}  // namespace

Result<std::string> Dialect::write_conversation(const Conversation& conversation,
                                                const Changes& changes) const {
  return RequestWriter(conversation, changes).write();
}

}  // namespace backstop::dialect::anthropic
