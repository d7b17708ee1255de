#include "dialect/bedrock/dialect.hpp"
#include "dialect/common/claude.hpp"
#include "dialect/common/request_writer.hpp"
#include "dialect/common/writing.hpp"

namespace backstop::dialect::bedrock {
namespace {

constexpr Named<std::string_view> media_formats[] = {
    {"image/png", "png"},
    {"image/jpeg", "jpeg"},
    {"image/gif", "gif"},
    {"image/webp", "webp"},
    {"application/pdf", "pdf"},
    {"text/plain", "txt"},
    {"text/csv", "csv"},
    {"text/html", "html"},
    {"text/markdown", "md"},
    {"application/json", "txt"},
    {"application/msword", "doc"},
    {"application/vnd.ms-excel", "xls"},
    {"application/vnd.openxmlformats-officedocument.wordprocessingml.document", "docx"},
    {"application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", "xlsx"},
};

class RequestWriter : BasicRequestWriter {
 public:
  RequestWriter(const Conversation& conversation, const Changes& changes)
      : BasicRequestWriter(conversation, changes, Id::bedrock, {.has_json_mode = false, .has_prefill = true}),
        has_tools_(!prompt_->tools.empty() && prompt_.tool_choice != ToolChoice::none) {}

  Result<std::string> write() {
    out_.begin_object();
    if (!prompt_->system.empty()) {
      out_.key("system").begin_array();
      for (const Block& block : prompt_->system) write_if_taken(block);
      out_.end_array();
    }
    write_messages();
    if (has_tools_) write_tools();
    write_settings();
    if (prompt_.format == Format::schema) write_format();
    return finish();
  }

 private:
  bool takes(const Block& block) const { return claude_takes(block, prompt_, Id::bedrock); }
  bool takes_any(std::span<const Block> blocks) const {
    return std::ranges::any_of(blocks, [&](const Block& block) { return takes(block); });
  }

  // Roles must alternate, starting with the user, also where a turn has nothing that Bedrock takes.
  void write_messages() {
    std::optional<Turn::Role> open;
    const auto enter = [&](Turn::Role role) {
      if (open == role) return;
      if (open) out_.end_array().end_object();
      out_.begin_object()
          .key("role")
          .string(role == Turn::Role::user ? "user" : "assistant")
          .key("content")
          .begin_array();
      open = role;
    };
    out_.key("messages").begin_array();
    for (const Turn& turn : prompt_->turns) {
      if (!takes_any(turn.blocks)) continue;
      if (turn.role == Turn::Role::assistant && has_kind(turn.blocks, Block::Kind::media))
        fault_ = media_in_model_turn();
      if (turn.role == Turn::Role::assistant && !open) {
        enter(Turn::Role::user);
        write_if_taken(opening_block());
      }
      enter(turn.role);
      for (const Block& block : turn.blocks) write_if_taken(block);
    }
    if (open) {
      write_cache_point(prompt_->cache);
      out_.end_array().end_object();
    }
    out_.end_array();
  }

  void write_if_taken(const Block& block) {
    if (!takes(block)) return;
    const bool of_tool = block.kind == Block::Kind::call || block.kind == Block::Kind::result;
    if (of_tool && !has_tools_) {
      write_as_text(block);
    } else {
      write_block(block);
    }
    write_cache_point(block.cache);
  }

  void write_cache_point(const CacheMark& mark) {
    if (!mark.set || !prompt_.quirks.cache_markers) return;
    out_.begin_object()
        .key("cachePoint")
        .begin_object()
        .key("type")
        .string("default")
        .string_if("ttl", mark.ttl);
    out_.end_object().end_object();
  }

  // Bedrock refuses calls in the history unless tools are on offer, and has no way to forbid their use.
  void write_as_text(const Block& block) {
    const std::string text =
        block.kind == Block::Kind::call
            ? concat({"[Called ", block.name, " with ", arguments_or_empty(block.text), "]"})
            : concat({"[Result of ", block.name, ":]"});
    write_block({.text = Text(text)});
    for (const Block& item : block.content) write_if_taken(item);
  }

  void write_block(const Block& block) {
    out_.begin_object();
    switch (block.kind) {
      case Block::Kind::text:
        write_text(out_.key("text"), block.text);
        break;
      case Block::Kind::media:
        write_media(block.media);
        break;
      case Block::Kind::reasoning:
        write_reasoning(block);
        break;
      case Block::Kind::call:
        out_.key("toolUse").begin_object();
        write_call_id("toolUseId", block);
        out_.key("name").string(block.name);
        write_call_arguments(out_.key("input"), block);
        out_.end_object();
        break;
      case Block::Kind::result:
        write_result(block);
        break;
    }
    out_.end_object();
  }

  void write_result(const Block& result) {
    out_.key("toolResult").begin_object();
    write_call_id("toolUseId", result);
    out_.key("content").begin_array();
    for (const Block& item : result.content) {
      if (takes(item)) write_block(item);
    }
    if (!takes_any(result.content)) write_block({.text = no_output});
    out_.end_array()
        .string_if("status", result.is_error && prompt_.quirks.claude ? "error" : "")
        .end_object();
  }

  void write_reasoning(const Block& block) {
    out_.key("reasoningContent").begin_object();
    if (block.signature.redacted) {
      out_.key("redactedContent").string(block.signature.value);
    } else {
      out_.key("reasoningText").begin_object().key("text").string(block.text);
      out_.key("signature").string(block.signature.value).end_object();
    }
    out_.end_object();
  }

  void write_media(const Media& media) {
    const std::string_view format = look_up(media_formats, media.type, std::string_view());
    if (format.empty() || !media.url.empty()) fault_ = unsupported_media(media);
    out_.key(is_image(media) ? "image" : "document").begin_object().key("format").string(format);
    // Names must be unique, and may not hold even a dot.
    if (!is_image(media)) out_.key("name").string("document " + std::to_string(++documents_));
    out_.key("source").begin_object().key("bytes").string(media.data).end_object().end_object();
  }

  void write_tools() {
    out_.key("toolConfig").begin_object().key("tools").begin_array();
    for (const Tool& tool : prompt_->tools) {
      const SentSchema schema = prompt_.schema_of(tool);
      out_.begin_object().key("toolSpec").begin_object().key("name").string(tool.name);
      write_description(out_, tool);
      out_.key("inputSchema")
          .begin_object()
          .key("json")
          .raw(first_known(schema.text, no_parameters))
          .end_object();
      if (schema.strict) out_.key("strict").boolean(true);
      out_.end_object().end_object();
      if (prompt_.quirks.claude) write_cache_point(tool.cache);
    }
    out_.end_array();
    if (prompt_.tool_choice == ToolChoice::required) out_.key("toolChoice").raw(R"({"any":{}})");
    if (prompt_.tool_choice == ToolChoice::named) {
      out_.key("toolChoice")
          .begin_object()
          .key("tool")
          .begin_object()
          .key("name")
          .string(prompt_->forced_tool);
      out_.end_object().end_object();
    }
    out_.end_object();
  }

  void write_settings() {
    // Each family of models has its own fields for reasoning, and only Claude's are known here.
    const ClaudeSettings settings(prompt_, Id::bedrock, prompt_.quirks.claude);
    out_.key("inferenceConfig").begin_object();
    if (prompt_.max_tokens || prompt_.quirks.claude) out_.key("maxTokens").integer(settings.max_tokens);
    if (!settings.temperature.empty()) out_.key("temperature").raw(settings.temperature);
    if (!settings.top_p.empty()) out_.key("topP").raw(settings.top_p);
    write_strings(out_, "stopSequences", prompt_.sampling.stop);
    out_.end_object();
    if (!prompt_.quirks.claude || (!settings.thinks() && settings.top_k.empty())) return;
    out_.key("additionalModelRequestFields").begin_object();
    settings.write_thinking(out_);
    if (!settings.effort.empty())
      out_.key("output_config").begin_object().key("effort").string(settings.effort).end_object();
    if (!settings.top_k.empty()) out_.key("top_k").raw(settings.top_k);
    out_.end_object();
  }

  void write_format() {
    out_.key("outputConfig")
        .begin_object()
        .key("textFormat")
        .begin_object()
        .key("type")
        .string("json_schema");
    out_.key("structure").begin_object().key("jsonSchema").begin_object();
    out_.key("name").string(first_known(prompt_->response_name, "response"));
    out_.string_if("description", prompt_->response_description).key("schema").string(prompt_.response.text);
    out_.end_object().end_object().end_object().end_object();
  }

  const bool has_tools_;
  int documents_ = 0;
};

}  // namespace

Result<std::string> Dialect::write_conversation(const Conversation& conversation,
                                                const Changes& changes) const {
  return RequestWriter(conversation, changes).write();
}

}  // namespace backstop::dialect::bedrock
