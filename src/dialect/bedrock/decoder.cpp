#include <map>

#include "dialect/bedrock/dialect.hpp"
#include "dialect/common/claude.hpp"
#include "dialect/common/decoding.hpp"
#include "dialect/common/signature.hpp"

namespace backstop::dialect::bedrock {
namespace {

// A block of a whole reply, the start of a streamed one and its deltas all have much the same shape.
PartKind kind_of_block(json::Value block) {
  if (block["text"] || block["citationsContent"] || block["citation"]) return PartKind::text;
  if (block["reasoningContent"]) return PartKind::reasoning;
  if (block["toolUse"])
    return block["toolUse"]["type"].str() == "server_tool_use" ? PartKind::opaque : PartKind::call;
  return block["image"] ? PartKind::media : PartKind::opaque;
}

class ConverseDecoder final : public BasicDecoder {
 public:
  bool complete() const override { return tally_.finished; }

 private:
  struct OpenBlock {
    std::size_t part = 0;
    PartKind kind = PartKind::text;
  };

  std::optional<Failure> decode_body(json::Value body) override {
    const json::Value content = body["output"]["message"]["content"];
    if (content.size() == 0 && !body["stopReason"]) return junk("has no message");
    for (const json::Value block : content) {
      const OpenBlock open{tally_.parts++, kind_of_block(block)};
      read_block(block, open);
      emit_part_end(open.part, open.kind);
    }
    finish(body["stopReason"]);
    read_usage(body["usage"]);
    emit(Event::Kind::end);
    return std::nullopt;
  }

  std::optional<Failure> decode_frame(std::string_view name, json::Value data) override {
    const std::int64_t index = data["contentBlockIndex"].integer().value_or(0);
    if (name == "contentBlockDelta" || name == "contentBlockStart") {
      // Only some kinds of block announce their start.
      const json::Value block = data[name == "contentBlockDelta" ? "delta" : "start"];
      if (block.size() == 0) return std::nullopt;
      const auto [open, is_new] = blocks_.try_emplace(index, OpenBlock{tally_.parts, kind_of_block(block)});
      if (is_new) ++tally_.parts;
      read_block(block, open->second);
    } else if (name == "contentBlockStop") {
      if (const auto open = blocks_.extract(index)) emit_part_end(open.mapped().part, open.mapped().kind);
    } else if (name == "messageStop") {
      finish(data["stopReason"]);
    } else if (name == "metadata") {
      read_usage(data["usage"]);
    }
    return std::nullopt;
  }

  void read_block(json::Value block, OpenBlock open) {
    if (open.kind == PartKind::text) {
      emit_delta(open.part, open.kind, block["text"]);
      for (const json::Value cited : block["citationsContent"]["content"])
        emit_delta(open.part, open.kind, cited["text"]);
    } else if (open.kind == PartKind::reasoning) {
      read_reasoning(block["reasoningContent"], open.part);
    } else if (open.kind == PartKind::call) {
      tally_.has_calls = true;
      const json::Value input = block["toolUse"]["input"];
      Event& event = emit_delta(open.part, open.kind, input);
      if (input && !input.is_string()) event.text = one_line(input);
      event.id = block["toolUse"]["toolUseId"].str();
      event.name = block["toolUse"]["name"].str();
    } else {
      // No caller speaks this dialect, so an opaque part needs no text.
      Event& event = emit_delta(open.part, open.kind);
      const json::Value image = block["image"];
      event.text = image["source"]["bytes"].str();
      if (image["format"]) event.name = keep(concat({"image/", image["format"].str()}));
    }
  }

  void read_reasoning(json::Value content, std::size_t part) {
    const json::Value reasoning = content["reasoningText"] ? content["reasoningText"] : content;
    Event& event = emit_delta(part, PartKind::reasoning, reasoning["text"]);
    event.signature = first_known(reasoning["signature"].str(), content["redactedContent"].str());
    if (content["redactedContent"]) event.name = redacted_reasoning;
  }

  void finish(json::Value reason) {
    emit_finish(tally_, look_up(stop_reasons, reason.str(), Finish::unknown), reason);
  }

  void read_usage(json::Value usage) {
    if (!usage.is_object()) return;
    Usage counts{.input = count_of(usage["inputTokens"]),
                 .output = count_of(usage["outputTokens"]),
                 .cached = count_of(usage["cacheReadInputTokens"]),
                 .cache_written = count_of(usage["cacheWriteInputTokens"])};
    counts.input += counts.cached + counts.cache_written;
    for (const json::Value written : usage["cacheDetails"]) {
      if (written["ttl"].str() == "1h") counts.cache_written_1h = count_of(written["inputTokens"]);
    }
    emit_usage(counts);
  }

  ChoiceTally tally_;
  std::map<std::int64_t, OpenBlock> blocks_;
};

}  // namespace

std::unique_ptr<Decoder> Dialect::make_decoder() const { return std::make_unique<ConverseDecoder>(); }

}  // namespace backstop::dialect::bedrock
