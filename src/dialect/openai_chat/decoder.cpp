#include "dialect/common/decoding.hpp"
#include "dialect/common/reading.hpp"
#include "dialect/openai_chat/call_slots.hpp"
#include "dialect/openai_chat/dialect.hpp"

namespace backstop::dialect::openai_chat {
namespace {

constexpr Named<Finish> finish_reasons[] = {
    {"stop", Finish::stop},
    {"tool_calls", Finish::tool_calls},
    {"length", Finish::length},
    {"content_filter", Finish::filtered},
    {"function_call", Finish::tool_calls},
};

Usage usage_of(json::Value usage) {
  const json::Value input_details = usage["prompt_tokens_details"];
  Usage result{.input = count_of(usage["prompt_tokens"]),
               .output = count_of(usage["completion_tokens"]),
               .cached = std::max({count_of(input_details["cached_tokens"]),
                                   count_of(usage["prompt_cache_hit_tokens"]),
                                   count_of(usage["cached_tokens"]), count_of(usage["num_cached_tokens"])}),
               .cache_written = count_of(input_details["cache_write_tokens"]),
               .reasoning = count_of(usage["completion_tokens_details"]["reasoning_tokens"])};
  // xAI counts reasoning beside the completion, not in it.
  if (count_of(usage["total_tokens"]) == result.input + result.output + result.reasoning) {
    result.output += result.reasoning;
  }
  return result;
}

class ChatDecoder final : public BasicDecoder {
 public:
  bool complete() const override {
    return !choices_.empty() &&
           std::ranges::all_of(choices_, [](const State& choice) { return choice.finished; });
  }

 private:
  struct State : ChoiceTally {
    std::size_t index = 0;
    std::optional<std::size_t> text, reasoning, refusal, legacy_call;
    CallSlots slots;
    std::vector<std::size_t> call_parts;
  };

  std::optional<Failure> decode_body(json::Value body) override {
    if (!body["choices"].at(0).is_object()) return junk("has no choices");
    is_counted_body_ = count_of(body["usage"]["completion_tokens"]) > 0;
    if (auto failure = read_chunk(body, true)) return failure;
    // Ollama gives up on a repetition without a finish reason. Whether such a reply is whole is for
    // inspection to say.
    return finish_all(Finish::none);
  }

  std::optional<Failure> decode_frame(std::string_view /*name*/, json::Value data) override {
    return read_chunk(data, false);
  }

  std::optional<Failure> decode_done() override {
    return choices_.empty() ? junk("has no choices") : finish_all(Finish::stop);
  }

  // Some servers never give a finish reason.
  std::optional<Failure> finish_all(Finish finish) {
    for (State& choice : choices_) {
      if (choice.finished) continue;
      emit_finish(choice, choice.has_refusal ? Finish::refusal : finish, {}, choice.index).irregular = true;
    }
    emit(Event::Kind::end);
    return std::nullopt;
  }

  std::optional<Failure> read_chunk(json::Value chunk, bool whole) {
    const json::Value choices = chunk["choices"];
    // Azure opens with a chunk that has neither choices nor an id.
    if (choices_.empty() && choices.size() > 0) emit_start(chunk["id"].str(), chunk["model"].str());
    json::Value usage = chunk["usage"];
    std::size_t place = 0;
    for (const json::Value choice : choices) {
      // In a whole reply each item is a choice of its own, also where a server numbers them all 0.
      const auto index = choice_index(whole ? json::Value() : choice["index"], place++);
      if (!index) return junk("has a choice with an impossible index");
      while (choices_.size() <= *index) choices_.push_back({.index = choices_.size()});
      State& state = choices_[*index];
      if (auto failure = read_choice(choice, state, whole)) return failure;
      if (!usage && state.finished) usage = choice["usage"];  // Moonshot
    }
    if (!usage && (choices.size() == 0 || complete())) usage = chunk["x_groq"]["usage"];
    if (usage.is_object()) emit_usage(usage_of(usage));
    return std::nullopt;
  }

  std::optional<Failure> read_choice(json::Value choice, State& state, bool whole) {
    json::Value delta;
    json::Value message;
    json::Value reason;
    for (const json::Value member : choice) {
      const std::string_view key = member.key();
      if (key == "delta") delta = member;
      if (key == "message") message = member;
      if (key == "finish_reason") reason = member;
      if (key == "error" && member.size() > 0) return reported_failure(choice);
    }
    if (whole && !message.is_object() && reason.str().empty()) return junk("has a choice without a message");
    read_message(whole ? message : delta, state, whole);
    if (!whole && message && state.parts == 0) {
      read_message(message, state, true);
      if (state.parts > 0) mark_irregular();
    }
    if (!reason.str().empty() || (reason.is_string() && is_counted_body_)) read_finish(choice, reason, state);
    return std::nullopt;
  }

  void read_finish(json::Value choice, json::Value reason, State& state) {
    const Finish standard = look_up(finish_reasons, reason.str(), Finish::unknown);
    Finish finish = standard == Finish::unknown ? finish_in_any_words(reason.str()) : standard;
    if (reason.str().empty()) finish = Finish::stop;  // as Snowflake always has it
    // OpenRouter passes this off as an error or a stop.
    if (choice["native_finish_reason"].str() == "MALFORMED_FUNCTION_CALL") finish = Finish::malformed_call;
    Event& event = emit_finish(state, finish, reason, state.index);
    event.irregular = standard == Finish::unknown;
    const bool hides_calls =
        finish == Finish::stop && event.finish == Finish::tool_calls && !state.legacy_call;
    if (event.irregular || hides_calls) event.name = name_in(finish_reasons, event.finish, "");
  }

  void read_message(json::Value message, State& state, bool whole) {
    const json::Value reasoning = message["reasoning_content"];
    add_text(state, state.reasoning, PartKind::reasoning,
             reasoning.str().empty() ? message["reasoning"] : reasoning);
    read_content(message["content"], state);
    for (const json::Value member : message) {
      if (!member || member.key() == "content") continue;
      if (member.key() == "refusal") {
        add_text(state, state.refusal, PartKind::refusal, member);
        state.has_refusal = state.refusal.has_value();
      } else if (member.key() == "tool_calls") {
        for (const json::Value call : member) read_call(call, state, whole);
      } else if (member.key() == "function_call" && (state.legacy_call || !member["name"].str().empty())) {
        if (!state.legacy_call) state.legacy_call = state.parts++;
        add_call(state, *state.legacy_call, member);
      } else if (member.key() == "images") {
        for (const json::Value image : member) add_image(state, image["image_url"]["url"].str());
      } else if (member.key() == "audio" && member.is_object()) {
        add_opaque(state, concat({"{\"audio\":", one_line(member), "}"}));
      }
    }
  }

  void read_content(json::Value content, State& state) {
    add_text(state, state.text, PartKind::text, content);
    for (const json::Value part : content) {
      add_text(state, state.text, PartKind::text, part["text"]);
      add_text(state, state.reasoning, PartKind::reasoning, part["thinking"]);
      for (const json::Value thought : part["thinking"]) {
        add_text(state, state.reasoning, PartKind::reasoning, thought["text"]);
      }
    }
  }

  void read_call(json::Value call, State& state, bool whole) {
    if (call["custom"]) {
      state.has_calls = true;
      add_opaque(state, concat({"{\"tool_calls\":[", one_line(call), "]}"}));
      return;
    }
    // Some servers put an empty call in a reply that has none.
    const json::Value function = call["function"];
    if (!state.has_calls && function["name"].str().empty() && call["id"].str().empty() &&
        function["arguments"].str().empty()) {
      mark_irregular();
      return;
    }
    const auto [slot, is_new] =
        whole ? CallSlots::Slot{state.call_parts.size(), true} : state.slots.slot_of(call);
    while (slot >= state.call_parts.size()) state.call_parts.push_back(state.parts++);
    Event& event = add_call(state, state.call_parts[slot], function);
    event.id = trim(call["id"].str());
    event.signature = call["extra_content"]["google"]["thought_signature"].str();
    if (whole) {
      event.irregular = event.irregular || event.id.empty();
      return;
    }
    // SDKs join pieces by their index, some of them the id and the name too.
    const bool has_standard_head = is_new ? !event.id.empty() && !event.name.empty() && call["type"]
                                          : event.id.empty() && event.name.empty();
    if (!has_standard_head || call["index"].integer() != static_cast<std::int64_t>(slot))
      event.irregular = true;
    if (!event.name.empty()) event.name = keep(state.slots.name(slot));
  }

  void add_text(State& state, std::optional<std::size_t>& part, PartKind kind, json::Value text) {
    if (text.str().empty()) return;
    if (!part) part = state.parts++;
    emit_delta(*part, kind, text, state.index);
  }

  Event& add_call(State& state, std::size_t part, json::Value function) {
    state.has_calls = true;
    const json::Value arguments = function["arguments"];
    Event& event = emit_delta(part, PartKind::call, arguments ? arguments : json::Value(), state.index);
    event.irregular = arguments && !arguments.is_string();
    if (event.irregular) event.text = one_line(arguments);
    event.name = function["name"].str();
    return event;
  }

  void add_image(State& state, std::string_view url) {
    const Media media = media_block(url, "image/png").media;
    Event& event = emit_delta(state.parts++, PartKind::media, {}, state.index);
    event.text = media.data;
    event.name = media.type;
  }

  // Its text is a delta that holds it.
  void add_opaque(State& state, std::string delta) {
    emit_delta(state.parts++, PartKind::opaque, {}, state.index).text = keep(std::move(delta));
  }

  std::vector<State> choices_;
  bool is_counted_body_ = false;  // a whole reply whose output the server has counted
};

}  // namespace

std::unique_ptr<Decoder> Dialect::make_decoder() const { return std::make_unique<ChatDecoder>(); }

}  // namespace backstop::dialect::openai_chat
