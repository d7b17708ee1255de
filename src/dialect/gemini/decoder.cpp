#include "dialect/common/decoding.hpp"
#include "dialect/gemini/dialect.hpp"
#include "dialect/gemini/finish_reasons.hpp"
#include "dialect/gemini/partial_call.hpp"

namespace backstop::dialect::gemini {
namespace {

Usage usage_of(json::Value usage) {
  const std::int64_t thoughts = count_of(usage["thoughtsTokenCount"]);
  return {.input = count_of(usage["promptTokenCount"]) + count_of(usage["toolUsePromptTokenCount"]),
          .output = count_of(usage["candidatesTokenCount"]) + thoughts,
          .cached = count_of(usage["cachedContentTokenCount"]),
          .reasoning = thoughts};
}

class GeminiDecoder final : public BasicDecoder {
 public:
  bool complete() const override {
    return !choices_.empty() &&
           std::ranges::all_of(choices_, [](const State& choice) { return choice.finished; });
  }

 private:
  struct State : ChoiceTally {
    std::size_t index = 0;
    std::optional<PartKind> growing;  // the last part is text or reasoning, and more may join it
    PartialCall partial;
  };

  std::optional<Failure> decode_body(json::Value body) override {
    if (auto failure = read_chunk(body, true)) return failure;
    if (choices_.empty()) {
      // Feedback that explains a block without naming its reason.
      if (!body["promptFeedback"]["blockReasonMessage"]) return junk("has no candidates");
      emit_finish(choices_.emplace_back(), Finish::refusal, {});
    }
    for (State& choice : choices_) {
      if (choice.finished) continue;
      if (choice.parts == 0) return junk("has a candidate with neither content nor a finish reason");
      emit_finish(choice, Finish::unknown, {}, choice.index);
    }
    emit(Event::Kind::end);
    return std::nullopt;
  }

  std::optional<Failure> decode_frame(std::string_view /*name*/, json::Value data) override {
    return read_chunk(data, false);
  }

  std::optional<Failure> read_chunk(json::Value data, bool whole) {
    if (choices_.empty()) emit_start(data["responseId"].str(), data["modelVersion"].str());
    std::size_t place = 0;
    for (const json::Value candidate : data["candidates"]) {
      const auto index = choice_index(whole ? json::Value() : candidate["index"], place++);
      if (!index) return junk("has a candidate with an impossible index");
      while (choices_.size() <= *index) choices_.push_back({.index = choices_.size()});
      read_candidate(candidate, choices_[*index]);
    }
    if (const json::Value reason = data["promptFeedback"]["blockReason"];
        reason && data["candidates"].size() == 0) {
      if (choices_.empty()) choices_.emplace_back();
      emit_finish(choices_.front(), Finish::refusal, {}).text = reason.str();
    }
    // Vertex repeats the object without its counts until the last chunk.
    if (const Usage usage = usage_of(data["usageMetadata"]); usage.input + usage.output > 0)
      emit_usage(usage);
    return std::nullopt;
  }

  void read_candidate(json::Value candidate, State& state) {
    for (const json::Value part : candidate["content"]["parts"]) read_part(part, state);
    const json::Value reason = candidate["finishReason"];
    if (reason.str().empty()) return;
    Finish finish = look_up(finish_reasons, reason.str(), Finish::unknown);
    if (finish == Finish::stop && state.partial.is_open()) finish = Finish::malformed_call;
    emit_finish(state, finish, reason, state.index).signature = candidate["continuationToken"].str();
  }

  void read_part(json::Value part, State& state) {
    const std::string_view signature = part["thoughtSignature"].str();
    const json::Value text = part["text"];
    const json::Value call = part["functionCall"];
    const bool only_marks =
        part.size() == (signature.empty() ? 0U : 1U) + (part["thought"].exists() ? 1U : 0U);
    if (!call && (text.is_string() || only_marks)) {
      if (text.str().empty() && signature.empty()) return;
      const PartKind kind = part["thought"].is_true() ? PartKind::reasoning : PartKind::text;
      if (state.growing != kind) ++state.parts;
      state.growing = kind;
      emit_delta(state.parts - 1, kind, text, state.index).signature = signature;
      if (text.str().empty()) return;
    } else {
      state.growing.reset();
      (call ? read_call(call, state) : read_other(part, state)).signature = signature;
    }
    // With code execution, a STOP can come in the middle of a stream.
    state.finished = false;
  }

  Event& read_call(json::Value call, State& state) {
    state.has_calls = true;
    if (!state.partial.is_open()) ++state.parts;
    const bool in_pieces = state.partial.takes(call);
    const json::Value arguments = in_pieces || !call["args"] ? json::Value() : call["args"];
    if (in_pieces) state.partial.add(call);
    Event& event = emit_delta(state.parts - 1, PartKind::call, arguments, state.index);
    event.id = call["id"].str();
    event.name = call["name"].str();
    if (!in_pieces && !arguments.is_string()) event.text = arguments ? one_line(arguments) : "{}";
    if (in_pieces && !state.partial.is_open()) event.text = keep(state.partial.arguments());
    return event;
  }

  Event& read_other(json::Value part, State& state) {
    const json::Value data = part["thought"].is_true() ? json::Value() : part["inlineData"];
    Event& event = emit_delta(state.parts++, data ? PartKind::media : PartKind::opaque, {}, state.index);
    event.text = data ? data["data"].str() : one_line(part);
    event.name = data["mimeType"].str();
    return event;
  }

  std::vector<State> choices_;
};

}  // namespace

std::unique_ptr<Decoder> Dialect::make_decoder() const { return std::make_unique<GeminiDecoder>(); }

}  // namespace backstop::dialect::gemini
