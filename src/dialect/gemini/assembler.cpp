#include <map>

#include "dialect/common/decoding.hpp"
#include "dialect/common/tree.hpp"
#include "dialect/gemini/dialect.hpp"
#include "dialect/gemini/partial_call.hpp"

namespace backstop::dialect::gemini {
namespace {

class GeminiAssembler final : public Assembler {
 public:
  void add(const Frame& /*frame*/, json::Value data) override {
    if (!data.is_object()) return;
    for (const json::Value member : data) {
      if (member.key() != "candidates") {
        root_[member.key()].overlay(member);
        continue;
      }
      std::size_t place = 0;
      for (const json::Value candidate : member) {
        const auto index = choice_index(candidate["index"], place++);
        if (!index || !candidate.is_object()) continue;
        while (states_.size() <= *index) {
          states_.emplace_back();
          root_["candidates"].add_item();
        }
        add_candidate(candidate, root_["candidates"].item(*index), states_[*index]);
      }
    }
  }

  std::string body() override { return root_.is_unset() ? "{}" : root_.text(); }

 private:
  struct State {
    enum class Last { other, text, thought } last = Last::other;
    PartialCall partial;
    std::map<std::string, std::string, std::less<>> source_lists;  // the items of each so far, as JSON
  };

  static void add_candidate(json::Value candidate, Tree& sum, State& state) {
    for (const json::Value member : candidate) {
      if (member.key() == "content" && member.is_object()) {
        Tree& content = sum["content"];
        if (content.is_unset()) content.assign("{}");
        for (const json::Value piece : member) {
          if (piece.key() != "parts") content[piece.key()].overlay(piece);
          if (piece.key() == "parts") add_parts(piece, content, state);
        }
      } else if (member.key() == "citationMetadata" || member.key() == "logprobsResult") {
        // Each chunk has only its own share of these.
        for (const json::Value list : member) sum[member.key()][list.key()].extend(list);
      } else if (member.key() == "groundingMetadata" || member.key() == "urlContextMetadata") {
        add_sources(member, sum[member.key()], state);
      } else {
        sum[member.key()].overlay(member);
      }
    }
  }

  // A chunk lists only the sources that are new, and its indexes count those before. Older models say the
  // whole list again, so one that begins with all that is known takes its place.
  static void add_sources(json::Value metadata, Tree& sum, State& state) {
    if (sum.is_unset()) sum.assign(metadata.is_object() ? "{}" : "null");
    for (const json::Value list : metadata.is_object() ? metadata : json::Value()) {
      if (!list.is_array()) {
        sum[list.key()].overlay(list);
        continue;
      }
      std::string items;
      for (const json::Value item : list) items.append(items.empty() ? "" : ",").append(item.raw());
      std::string& known = state.source_lists[std::string(list.key())];
      if (items.starts_with(known)) {
        sum[list.key()].assign(list.raw());
        known = std::move(items);
      } else if (!items.empty()) {
        sum[list.key()].extend(list);
        known.append(",").append(items);
      }
    }
  }

  static void add_parts(json::Value parts, Tree& content, State& state) {
    for (const json::Value part : parts) {
      const json::Value text = part["text"];
      const json::Value call = part["functionCall"];
      if (call && state.partial.takes(call)) {
        add_call_piece(part, content["parts"], state);
        continue;
      }
      using Last = State::Last;
      const Last kind = !text.is_string() || call   ? Last::other
                        : part["thought"].is_true() ? Last::thought
                                                    : Last::text;
      const bool is_signed = part["thoughtSignature"].exists();
      if (kind != Last::other && text.str().empty() && !is_signed && content.find("parts") != nullptr)
        continue;
      Tree& sum = content["parts"];
      Tree* last = sum.size() == 0 ? nullptr : &sum.item(sum.size() - 1);
      // A stream may open with a part of empty text, which the whole reply lacks.
      const bool last_is_blank = last != nullptr && last->size() == 1 && last->find("text") != nullptr &&
                                 last->find("text")->raw() == "\"\"";
      if (last_is_blank) *last = {};
      const bool joins = last != nullptr && kind != Last::other && kind == state.last &&
                         (!is_signed || last->find("thoughtSignature") == nullptr);
      Tree& target = joins || last_is_blank ? *last : sum.add_item();
      if (part.size() == 0 || !part.is_object()) target.assign(part.raw());
      for (const json::Value member : part.is_object() ? part : json::Value()) {
        if (member.key() == "text") {
          target["text"].extend(member);
        } else {
          target[member.key()].assign(member.raw());
        }
      }
      state.last = kind;
    }
  }

  static void add_call_piece(json::Value part, Tree& parts, State& state) {
    Tree& target =
        state.partial.is_open() && parts.size() > 0 ? parts.item(parts.size() - 1) : parts.add_item();
    state.partial.add(part["functionCall"]);
    state.last = State::Last::other;
    target.overlay(part);
    Tree& call = target["functionCall"];
    call.erase("partialArgs");
    call.erase("willContinue");
    if (!state.partial.is_open()) call["args"].assign(state.partial.arguments());
  }

  Tree root_;
  std::vector<State> states_;
};

}  // namespace

std::unique_ptr<Assembler> Dialect::make_assembler() const { return std::make_unique<GeminiAssembler>(); }

}  // namespace backstop::dialect::gemini
