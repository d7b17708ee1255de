#include <map>

#include "dialect/anthropic/dialect.hpp"
#include "dialect/anthropic/streamed_block.hpp"
#include "dialect/common/claude.hpp"
#include "dialect/common/decoding.hpp"
#include "dialect/common/signature.hpp"

namespace backstop::dialect::anthropic {
namespace {

constexpr Named<PartKind> block_kinds[] = {{"text", PartKind::text},
                                           {"thinking", PartKind::reasoning},
                                           {"redacted_thinking", PartKind::reasoning},
                                           {"tool_use", PartKind::call}};

class MessageDecoder final : public BasicDecoder {
 public:
  bool complete() const override { return stopped_; }

 private:
  struct OpenBlock {
    std::size_t part = 0;
    PartKind kind = PartKind::text;
    std::optional<StreamedBlock> opaque;
    bool ended = false;
  };

  std::optional<Failure> decode_body(json::Value body) override {
    if (!body["content"].is_array() && !body["stop_reason"]) return junk("has no content");
    read_message(body);
    return stop();
  }

  std::optional<Failure> decode_frame(std::string_view name, json::Value data) override {
    const std::string_view type = first_known(data["type"].str(), name);
    const std::int64_t index = data["index"].integer().value_or(0);
    if (type == "content_block_delta" || type == "content_block_stop") {
      const auto block = blocks_.find(index);
      if (block == blocks_.end()) return junk("goes on with a block that it never began");
      if (type == "content_block_delta") {
        read_delta(data["delta"], block->second);
      } else if (data["incomplete"].is_true()) {
        break_off(block->second);
        blocks_.erase(block);  // a fallback model's first block takes its index
      } else {
        end_block(block->second);
      }
    } else if (type == "content_block_start") {
      const auto earlier = blocks_.find(index);
      if (earlier != blocks_.end() && !earlier->second.ended) return junk("begins a block twice");
      // SDKs find a block by its place.
      if (index != static_cast<std::int64_t>(tally_.parts - broken_off_)) mark_irregular();
      blocks_.insert_or_assign(index, begin_block(data["content_block"], false));
    } else if (type == "message_start") {
      if (std::exchange(began_, true)) mark_irregular();
      read_message(data["message"]);
    } else if (type == "message_delta") {
      read_stop_reason(data["delta"]["stop_reason"]);
      read_usage(data["usage"]);
    } else if (type == "message_stop") {
      if (std::ranges::any_of(blocks_, [](const auto& block) { return !block.second.ended; }))
        mark_irregular();
      return stop();
    }
    return std::nullopt;
  }

  void read_message(json::Value message) {
    emit_start(message["id"].str(), message["model"].str());
    for (const json::Value content : message["content"]) {
      OpenBlock block = begin_block(content, true);
      end_block(block);
    }
    read_stop_reason(message["stop_reason"]);
    read_usage(message["usage"]);
  }

  std::optional<Failure> stop() {
    if (!tally_.finished && tally_.parts == 0) return junk("has neither content nor a stop reason");
    if (!tally_.finished) emit_finish(tally_, Finish::unknown, {});
    stopped_ = true;
    emit(Event::Kind::end);
    return std::nullopt;
  }

  OpenBlock begin_block(json::Value content, bool whole) {
    const std::string_view type = content["type"].str();
    OpenBlock block{tally_.parts++, look_up(block_kinds, type, PartKind::opaque)};
    if (block.kind == PartKind::call) {
      ++calls_;
      // In a stream, an empty input only stands in for the deltas to come.
      const json::Value input = whole || content["input"].size() > 0 ? content["input"] : json::Value();
      Event& event = emit_delta(block.part, block.kind, input);
      if (input && !input.is_string()) event.text = one_line(input);
      // An assembled reply keeps broken input this way, so that it is healed or repaired like any other.
      if (input.size() == 1 && input[unparsed_arguments].is_string())
        event.text = input[unparsed_arguments].str();
      event.id = content["id"].str();
      event.name = content["name"].str();
      // Clients that read only the deltas would take such a call to have no input.
      const bool skips_deltas = !whole && input;
      event.irregular = event.id.empty() || input.is_string() || skips_deltas;
    } else if (block.kind == PartKind::opaque) {
      Event& event = emit_delta(block.part, block.kind);
      if (whole) event.text = one_line(content);
      if (!whole) block.opaque.emplace(content);
    } else if (type == "redacted_thinking") {
      sign(emit_delta(block.part, block.kind), content["data"]).name = redacted_reasoning;
    } else {
      const json::Value text = content[type];
      sign(emit_delta(block.part, block.kind, whole || !text.str().empty() ? text : json::Value()),
           content["signature"]);
    }
    return block;
  }

  static Event& sign(Event& event, json::Value signature) {
    if (event.part_kind != PartKind::reasoning || signature.str().empty()) return event;
    event.signature = signature.str();
    event.source = signature;
    return event;
  }

  void read_delta(json::Value delta, OpenBlock& block) {
    if (block.opaque) block.opaque->add(delta);
    const std::string_view key = block.kind == PartKind::call        ? "partial_json"
                                 : block.kind == PartKind::reasoning ? "thinking"
                                                                     : "text";
    // A call without arguments has one empty delta, which is valid as it is and must not be amended.
    const bool has_text = block.kind != PartKind::opaque && !delta[key].str().empty();
    const json::Value text = has_text ? delta[key] : json::Value();
    sign(emit_delta(block.part, block.kind, text), delta["signature"]);
  }

  void end_block(OpenBlock& block) {
    if (block.opaque) {
      json::Document document;
      const auto root = document.adopt(block.opaque->text());
      if (root) emit_delta(block.part, block.kind).text = keep(std::string(one_line(*root)));
      block.opaque.reset();
    }
    block.ended = true;
    emit_part_end(block.part, block.kind);
  }

  void break_off(const OpenBlock& block) {
    if (block.kind == PartKind::call) --calls_;
    ++broken_off_;
    emit_part_end(block.part, block.kind).incomplete = true;
  }

  void read_stop_reason(json::Value reason) {
    if (reason.str().empty()) return;
    tally_.has_calls = calls_ > 0;
    const Finish standard = look_up(stop_reasons, reason.str(), Finish::unknown);
    const Finish finish = standard == Finish::unknown ? finish_in_any_words(reason.str()) : standard;
    Event& event = emit_finish(tally_, finish, reason);
    // Agents run their tools only on `tool_use`.
    event.irregular = event.finish != standard;
    if (event.irregular) event.name = name_in(stop_reasons, event.finish, "");
  }

  // message_delta repeats only the counts that have changed.
  void read_usage(json::Value usage) {
    if (!usage.is_object()) return;
    const auto update = [](std::int64_t& count, json::Value number) {
      count = number ? count_of(number) : count;
    };
    update(uncached_, usage["input_tokens"]);
    update(usage_.cached, usage["cache_read_input_tokens"]);
    update(usage_.cache_written, usage["cache_creation_input_tokens"]);
    update(usage_.cache_written_1h, usage["cache_creation"]["ephemeral_1h_input_tokens"]);
    update(usage_.output, usage["output_tokens"]);
    update(usage_.reasoning, usage["output_tokens_details"]["thinking_tokens"]);
    usage_.input = uncached_ + usage_.cached + usage_.cache_written;
    // The count of output in message_start is only a first token or two.
    emit_usage(usage_).output_reported =
        tally_.finished && usage["output_tokens"] && usage_.input + usage_.output > 0;
  }

  ChoiceTally tally_;
  std::map<std::int64_t, OpenBlock> blocks_;
  Usage usage_;
  std::int64_t uncached_ = 0;
  std::size_t calls_ = 0;
  std::size_t broken_off_ = 0;
  bool began_ = false;
  bool stopped_ = false;
};

}  // namespace

std::unique_ptr<Decoder> Dialect::make_decoder() const { return std::make_unique<MessageDecoder>(); }

}  // namespace backstop::dialect::anthropic
