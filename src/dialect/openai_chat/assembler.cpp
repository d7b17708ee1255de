#include "dialect/common/decoding.hpp"
#include "dialect/common/tree.hpp"
#include "dialect/common/words.hpp"
#include "dialect/openai_chat/call_slots.hpp"
#include "dialect/openai_chat/dialect.hpp"

namespace backstop::dialect::openai_chat {
namespace {

// Adds one member of a delta to what came before it.
void accumulate(Tree& sum, json::Value piece) {
  const std::string_view key = piece.key();
  if (piece.is_object()) {
    if (sum.is_unset() && piece.size() == 0) sum.overlay(piece);
    for (const json::Value member : piece) accumulate(sum[member.key()], member);
  } else if (is_one_of(key, {"id", "role", "type", "name", "format", "channel"})) {
    if (sum.is_unset() || sum.raw() == "\"\"") sum.overlay(piece);
  } else if (is_one_of(key, {"content", "arguments", "reasoning", "reasoning_content", "refusal", "text",
                             "summary", "input", "data", "transcript"}) ||
             piece.is_array() || sum.raw() != piece.raw()) {
    // An unknown string that comes again unchanged is a label, and one that changes is text in pieces.
    sum.extend(piece);
  }
}

// Azure judges each stretch of a stream by itself, and a clean one does not undo what was found before it.
void add_filter_results(Tree& sum, json::Value results) {
  if (sum.is_unset()) sum.assign("{}");
  for (const json::Value category : results) {
    const bool is_finding = category["filtered"].is_true() || category["detected"].is_true() ||
                            !is_one_of(category["severity"].str(), {"", "safe"});
    if (is_finding || sum.find(category.key()) == nullptr) sum[category.key()].overlay(category);
  }
}

class ChatAssembler final : public Assembler {
 public:
  void add(const Frame& /*frame*/, json::Value data) override {
    if (!data.is_object()) return;
    for (const json::Value member : data) {
      if (member.key() == "choices") {
        root_["choices"];
        std::size_t place = 0;
        for (const json::Value choice : member) add_choice(choice, place++);
      } else if (!is_one_of(member.key(), {"obfuscation", "p"})) {  // padding
        // Azure's filter chunks have an empty id and model, and are created at 0.
        Tree& known = root_[member.key()];
        if (known.is_unset() || !is_one_of(member.raw(), {"\"\"", "0", "[]"})) known.overlay(member);
      }
    }
  }

  std::string body() override {
    root_["object"].assign("\"chat.completion\"");
    if (Tree* groq = root_.find("x_groq"); groq != nullptr && groq->find("usage") != nullptr) {
      const std::string usage = groq->find("usage")->text();
      if (root_["usage"].is_unset()) root_["usage"].assign(usage);
    }
    root_["choices"].assign("[]");
    for (std::size_t index = 0; index < choices_.size(); ++index) {
      root_["choices"].add_item().assign(finished(choices_[index], index).text());
    }
    return root_.text();
  }

 private:
  struct State {
    Tree choice;
    CallSlots slots;
    Tree thinking;  // Mistral's, which comes inside `content`
    std::string last_detail;
  };

  void add_choice(json::Value choice, std::size_t place) {
    const auto index = choice_index(choice["index"], place);
    if (!index || !choice.is_object()) return;
    if (choices_.size() <= *index) choices_.resize(*index + 1);
    State& state = choices_[*index];
    for (const json::Value member : choice) {
      if (member.key() == "delta") {
        Tree& message = state.choice["message"];
        for (const json::Value piece : member) add_piece(state, message, piece);
      } else if (member.key() == "logprobs" || member.key() == "token_ids") {
        accumulate(state.choice[member.key()], member);
      } else if (member.key() == "content_filter_results" && member.is_object()) {
        add_filter_results(state.choice[member.key()], member);
      } else if (member.key() != "finish_reason" || !member.str().empty()) {
        state.choice[member.key()].overlay(member);
      }
    }
  }

  static void add_piece(State& state, Tree& message, json::Value piece) {
    if (piece.key() == "tool_calls") {
      for (const json::Value call : piece) {
        const std::size_t slot = state.slots.slot_of(call).number;
        Tree& sum = message["tool_calls"].item(slot);
        accumulate(sum, call);
        if (call["function"]["name"]) sum["function"]["name"].assign(json::quote(state.slots.name(slot)));
        if (sum.find("type") == nullptr && call["function"]) sum["type"].assign("\"function\"");
        sum.erase("index");
      }
    } else if (piece.key() == "content" && piece.is_array()) {
      for (const json::Value part : piece) {
        if (part["text"]) message["content"].extend(part["text"]);
        if (part["thinking"].is_string()) state.thinking.extend(part["thinking"]);
        for (const json::Value thought : part["thinking"]) state.thinking.extend(thought["text"]);
      }
    } else if (piece.key() == "reasoning_details") {
      for (const json::Value detail : piece) {
        std::string identity = concat({detail["type"].raw(), detail["index"].raw(), detail["data"].raw()});
        Tree& details = message["reasoning_details"];
        const bool goes_on = identity == state.last_detail && !detail["data"] && details.size() > 0;
        accumulate(goes_on ? details.item(details.size() - 1) : details.add_item(), detail);
        state.last_detail = std::move(identity);
      }
    } else {
      accumulate(message[piece.key()], piece);
    }
  }

  static Tree& finished(State& state, std::size_t index) {
    Tree& choice = state.choice;
    choice["index"].assign(std::to_string(index));
    const bool has_calls = choice["message"].find("tool_calls") != nullptr;
    if (choice["finish_reason"].is_unset())
      choice["finish_reason"].assign(has_calls ? "\"tool_calls\"" : "\"stop\"");
    Tree& message = choice["message"];
    if (message["role"].is_unset()) message["role"].assign("\"assistant\"");
    const Tree* refusal = message.find("refusal");
    const bool has_refusal = refusal != nullptr && !refusal->is_unset() && refusal->raw() != "\"\"";
    Tree& content = message["content"];
    if (content.raw() == "\"\"" && (has_calls || has_refusal)) content.assign("null");
    if (!state.thinking.is_unset()) {
      const std::string text =
          content.is_unset() ? "" : concat({R"(,{"type":"text","text":)", content.text(), "}"});
      content.assign(concat({R"([{"type":"thinking","thinking":[{"type":"text","text":)",
                             std::exchange(state.thinking, {}).text(), "}]}", text, "]"}));
    }
    return choice;
  }

  Tree root_;
  std::vector<State> choices_;
};

}  // namespace

std::unique_ptr<Assembler> Dialect::make_assembler() const { return std::make_unique<ChatAssembler>(); }

}  // namespace backstop::dialect::openai_chat
