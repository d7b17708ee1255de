#include "inspect/normalize.hpp"

#include <algorithm>
#include <cctype>
#include <ranges>
#include <set>

#include "backstop/core/text.hpp"
#include "inspect/markup_reader.hpp"

namespace backstop::inspect {
namespace {

using dialect::Finish;
using dialect::Part;
using dialect::PartKind;

// Whether reasoning is addressed to the model itself, as an answer would not be.
bool is_deliberation(std::string_view reasoning) {
  constexpr std::size_t characters_read = 200;
  const std::string ends = to_lower(first_characters(reasoning, characters_read)) + " " +
                           to_lower(last_characters(reasoning, characters_read));
  const auto says = [&](std::string_view words) { return contains(ends, words); };
  const auto phrases = {"the user", "user asks", "user wants", "i need to",        "we need to", "i should",
                        "let me ",  "wait,",     "hmm",        "thinking process", "用户"};
  return std::ranges::any_of(phrases, says) && !says("let me know");
}

std::string identity_of(const Part& call) {
  std::string identity = call.name + call.text;
  std::erase_if(identity, [](unsigned char each) { return std::isspace(each) != 0; });
  return identity;
}

// A server's parser can leave some in, as in "functions.search" or "search<|channel|>commentary".
std::optional<std::string> name_within_markup(std::string_view written, const Expectation& expectation) {
  MarkupReader reader(written, expectation);
  if (reader.next() != MarkupReader::Token::name) return std::nullopt;
  std::string name(reader.name());
  const std::string_view before = written.substr(0, written.find(name));
  const bool has_known_prefix =
      trim(before).empty() || before == "functions." || before.starts_with("default_api");
  if (!has_known_prefix || reader.rest().starts_with('.') || reader.next() != MarkupReader::Token::end) {
    return std::nullopt;
  }
  return name;
}

// The one offered tool whose name differs from `written` only in case.
std::optional<std::string> name_in_other_case(std::string_view written, const dialect::RequestView& request) {
  const auto is_meant = [&](const dialect::ToolView& tool) {
    return equals_ignoring_case(tool.name, written);
  };
  if (std::ranges::count_if(request.tools, is_meant) != 1) return std::nullopt;
  return std::string(std::ranges::find_if(request.tools, is_meant)->name);
}

// Where the answer begins in reasoning that ends with one, after its closing tag or as JSON on lines of its
// own.
std::size_t start_of_answer(std::string_view reasoning, bool is_json) {
  constexpr std::string_view end_of_thought = "</think>";
  if (const std::size_t end = reasoning.rfind(end_of_thought); end != std::string_view::npos) {
    return end + end_of_thought.size();
  }
  const std::string_view text = trim(reasoning);
  if (!is_json || text.find_first_of("{[`") == 0) return 0;
  const std::size_t start = reasoning.rfind(text.ends_with("```") ? "\n```json" : "\n{");
  return start != std::string_view::npos && (text.ends_with("```") || text.ends_with('}')) ? start : 0;
}

class Normalizer {
 public:
  Normalizer(dialect::Reply& reply, dialect::Choice& choice, const Expectation& expectation)
      : reply_(reply), choice_(choice), expected_(expectation), request_(*expectation.request) {}

  void run() {
    if (choice_.finish == Finish::none && is_evidently_whole()) choice_.finish = Finish::stop;
    if (choice_.finish == Finish::length && had_no_room()) choice_.finish = Finish::context_full;
    if (choice_.finish == Finish::paused) return;
    if (!request_.tools.empty()) take_calls_from_text();
    if (!request_.tools.empty()) mend_names();
    if (normalize_calls(choice_, request_)) reply_.rewritten = true;
    if (!has_ended_well()) return;
    take_answer_from_reasoning();
    if (expected_.translated && !request_.stream) set_commentary_aside();
    settle_finish();
  }

 private:
  bool has_ended_well() const {
    return choice_.finish == Finish::stop || choice_.finish == Finish::tool_calls;
  }

  bool has(PartKind kind) const {
    return std::ranges::any_of(choice_.parts, [kind](const Part& part) {
      return part.kind == kind && !part.incomplete && (kind != PartKind::text || !trim(part.text).empty());
    });
  }

  bool has_only_reasoning() const {
    return has(PartKind::reasoning) && std::ranges::all_of(choice_.parts, [](const Part& part) {
             return part.kind == PartKind::reasoning ||
                    (part.kind == PartKind::text && trim(part.text).empty());
           });
  }

  Part& last_reasoning() {
    return *std::ranges::find(std::views::reverse(choice_.parts), PartKind::reasoning, &Part::kind);
  }

  // A server that never gives a finish reason must not fail every call. JSON shows whether it is whole; text
  // is taken if the server counted its tokens and it ends a sentence.
  bool is_evidently_whole() const {
    if (choice_.parts.empty()) return false;
    const std::string_view text = trim(choice_.parts.back().text);
    if (text.empty()) return false;
    if (choice_.parts.back().kind == PartKind::call || request_.format != dialect::Format::text) {
      return text.ends_with('}') || text.ends_with(']');
    }
    return reply_.usage.output > 0 && contains(".!?。", last_characters(text, 1));
  }

  // Some hosts cut a prompt down to the whole window, and then stop at once.
  bool had_no_room() const {
    constexpr std::int64_t smallest_window = 2000;
    return reply_.origin == dialect::Id::openai_chat && choice_.parts.empty() && reply_.usage.output == 0 &&
           reply_.usage.input > smallest_window && request_.max_tokens.value_or(smallest_window) > 1;
  }

  void take_calls_from_text() {
    if (!has_ended_well() && !expected_.may_call()) return;  // its finish says that it is no answer
    std::vector<Part> calls;
    for (Part& part : choice_.parts) {
      if (part.kind != PartKind::text || part.incomplete || is_json_answer(part)) continue;
      auto found = find_calls_in(part.text, expected_);
      if (!found) continue;
      if (found->calls.empty() || !has_ended_well() || !expected_.may_call()) {
        choice_.lost_call = dialect::Choice::LostCall::written_as_text;
        return;
      }
      part.text.resize(found->start);
      if (!request_.stream) part.text.resize(part.text.find_last_not_of(" \r\n") + 1);
      std::ranges::move(found->calls, std::back_inserter(calls));
    }
    // A model that never closes its reasoning makes its call inside it.
    if (calls.empty() && has_ended_well() && expected_.may_call() && has_only_reasoning()) {
      auto found = find_calls_in(last_reasoning().text, expected_);
      if (found) calls = std::move(found->calls);
      if (found && calls.empty()) choice_.lost_call = dialect::Choice::LostCall::written_as_text;
    }
    if (!calls.empty()) add_calls(std::move(calls));
  }

  void mend_names() {
    for (Part& call : choice_.parts) {
      if (call.kind != PartKind::call || expected_.tool_sent_as(call.name)) continue;
      auto name = name_within_markup(call.name, expected_);
      if (!name && !request_.has_other_tools) name = name_in_other_case(call.name, request_);
      if (!name) continue;
      call.name = std::move(*name);
      if (expected_.restoration != nullptr) expected_.restoration->restore_call(call);
      reply_.rewritten = true;
    }
  }

  bool is_json_answer(const Part& part) const {
    const std::string_view text = trim(part.text);
    return request_.format != dialect::Format::text &&
           (text.starts_with('{') || text.starts_with("```json") ||
            (text.starts_with('[') && !text.starts_with("[TOOL")));
  }

  // A server can parse a call and pass its markup on as well.
  void add_calls(std::vector<Part> calls) {
    std::set<std::string> made;
    for (const Part& part : choice_.parts) {
      if (part.kind == PartKind::call) made.insert(identity_of(part));
    }
    for (Part& call : calls) {
      if (expected_.restoration != nullptr) expected_.restoration->restore_call(call);
      if (!made.contains(identity_of(call))) choice_.parts.push_back(std::move(call));
    }
    reply_.rewritten = true;
  }

  // A server that waits for the end of the reasoning, where the model writes none, files the answer under it.
  void take_answer_from_reasoning() {
    if (!has_only_reasoning() || choice_.lost_call != dialect::Choice::LostCall::none) return;
    Part& reasoning = last_reasoning();
    if (!reasoning.signature.empty() || reasoning.commentary || reasoning.incomplete) return;
    // The other dialects give summaries of reasoning, in which JSON is a draft and text is never an answer.
    const bool is_verbatim = reply_.origin == dialect::Id::openai_chat;
    const bool is_json = request_.format != dialect::Format::text;
    const std::size_t start = start_of_answer(reasoning.text, is_json && is_verbatim);
    const bool is_marked = start > 0;
    const std::string answer(trim(std::string_view(reasoning.text).substr(start)));
    if (is_json) {
      if (!answer.starts_with('{') && !answer.starts_with('[') && !answer.starts_with("```")) return;
    } else if (!is_verbatim || answer.empty() ||
               (!is_marked && (request_.has_stop || is_deliberation(answer)))) {
      return;
    }
    if (request_.stream || is_marked) {
      choice_.parts.push_back({.text = answer});
    } else {
      reasoning = {.text = answer};
    }
    reply_.rewritten = true;
  }

  void set_commentary_aside() {
    const auto is_answer = [](const Part& part) { return part.kind == PartKind::text && !part.commentary; };
    if (std::ranges::none_of(choice_.parts, is_answer)) return;
    for (Part& part : choice_.parts) {
      if (part.commentary && part.kind == PartKind::text) part.kind = PartKind::reasoning;
    }
  }

  void settle_finish() {
    if (has(PartKind::call)) {
      choice_.finish = Finish::tool_calls;
    } else if (choice_.finish == Finish::tool_calls && !has(PartKind::opaque)) {
      if (expected_.may_call() && choice_.lost_call == dialect::Choice::LostCall::none) {
        choice_.lost_call = dialect::Choice::LostCall::announced;
      }
      choice_.finish = Finish::stop;
      choice_.native_finish.clear();
      reply_.rewritten = true;
    }
  }

  dialect::Reply& reply_;
  dialect::Choice& choice_;
  const Expectation& expected_;
  const dialect::RequestView& request_;
};

// A relayed stream tells its SDK which parts to drop; one that is written anew must leave them out. Text that
// the reply ends with is all that there is of the answer, so it stays.
void drop_incomplete_parts(dialect::Choice& choice, bool may_be_relayed) {
  if (!choice.parts.empty() && choice.parts.back().kind == PartKind::text)
    choice.parts.back().incomplete = false;
  std::erase_if(choice.parts, [&](const Part& part) {
    return part.incomplete && (!may_be_relayed || part.kind == PartKind::call);
  });
}

}  // namespace

void normalize(dialect::Reply& reply, const Expectation& expectation) {
  if (expectation.restoration != nullptr && expectation.restoration->apply(reply)) reply.rewritten = true;
  for (dialect::Choice& choice : reply.choices) Normalizer(reply, choice, expectation).run();
  if (!reply.rewritten && !expectation.translated) return;
  for (dialect::Choice& choice : reply.choices) drop_incomplete_parts(choice, expectation.request->stream);
}

}  // namespace backstop::inspect
