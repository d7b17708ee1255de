#include "backstop/inspect/inspect.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "backstop/core/text.hpp"
#include "backstop/inspect/loop_watch.hpp"
#include "backstop/schema/check.hpp"

namespace backstop::inspect {
namespace {

using dialect::Finish;
using dialect::Part;
using dialect::PartKind;
using dialect::ToolChoice;
using LostCall = dialect::Choice::LostCall;

std::optional<std::size_t> tool_named(const dialect::RequestView& request, std::string_view name) {
  const auto found = std::ranges::find_if(request.tools, [name](const dialect::ToolView& tool) {
    return tool.name == name || (!name.empty() && tool.space == name && tool.own_name() == name);
  });
  if (found == request.tools.end()) return std::nullopt;
  return static_cast<std::size_t>(found - request.tools.begin());
}

bool is_withdrawn_text(const Part& part) {
  return part.incomplete && part.kind == PartKind::text && !part.text.empty();
}

// Judges one choice, and adds what it finds to the finding of the whole reply.
class Inspector {
 public:
  Inspector(const dialect::Choice& choice, std::size_t index, const dialect::Usage& usage,
            const Expectation& expectation, Finding& finding)
      : choice_(choice),
        index_(index),
        usage_(usage),
        expected_(expectation),
        request_(*expectation.request),
        finding_(finding) {}

  void run() {
    remove_traces();
    if (!check_finish()) return;
    if (has(PartKind::refusal)) {
      fail(FailureKind::refusal, "the model declined to answer", true);
    } else if (expected_.translated && std::ranges::any_of(choice_.parts, is_withdrawn_text)) {
      fail(FailureKind::unavailable, "the provider withdrew text that it had streamed");
    } else if (choice_.lost_call == LostCall::written_as_text) {
      fail_for_lost_call("a tool call was written as text, and not made", false);
    } else if (choice_.lost_call == LostCall::announced) {
      fail_for_lost_call("the provider announced a tool call and sent none",
                         is_plain_text() && has(PartKind::text));
    } else if (has(PartKind::call)) {
      check_calls();
    } else if (!request_.resumes) {
      check_answer();
    }
  }

 private:
  bool has(PartKind kind) const {
    return std::ranges::any_of(choice_.parts, [kind](const Part& part) {
      const bool is_prose = kind == PartKind::text || kind == PartKind::refusal;
      return part.kind == kind && !part.incomplete && !(is_prose && trim(part.text).empty());
    });
  }

  bool is_plain_text() const {
    return !request_.structured() && !has(PartKind::call) && !expected_.needs_call &&
           choice_.lost_call != LostCall::written_as_text;
  }

  bool can_be_resumed() const {
    return !expected_.translated &&
           (choice_.native_finish != "CONTINUATION" || !choice_.continuation.empty());
  }

  // The first failure names the reply's; it is usable only if every one leaves it so.
  void fail(FailureKind kind, std::string note, bool usable = false, std::string detail = {}) {
    if (finding_.failure && (usable || !finding_.usable)) return;
    finding_.failure = Failure{.kind = kind, .detail = detail.empty() ? note : std::move(detail)};
    finding_.note = std::move(note);
    finding_.usable = usable;
  }

  void fail_for_lost_call(std::string note, bool usable) {
    fail(FailureKind::malformed_call, std::move(note), usable);
    finding_.in_calls = true;
  }

  void violate(FailureKind kind, std::vector<schema::Violation> violations, bool usable) {
    const schema::Violation& first = violations.front();
    const bool parses = kind != FailureKind::invalid_json;
    std::string detail = parses ? fmt::format("{}: {}", first.path, first.message) : first.message;
    if (violations.size() > 1) detail += fmt::format(" (and {} more)", violations.size() - 1);
    fail(kind, parses ? "the output is not what the request asked for" : "the output is not JSON", usable,
         std::move(detail));
    std::ranges::move(violations, std::back_inserter(finding_.violations));
  }

  Amendment* amendment_of(std::size_t part) {
    const auto found = amendment_places_.find(part);
    return found == amendment_places_.end() ? nullptr : &finding_.amendments[found->second];
  }

  Amendment& amend_part(std::size_t part) {
    if (Amendment* existing = amendment_of(part)) return *existing;
    amendment_places_.emplace(part, finding_.amendments.size());
    return finding_.amendments.emplace_back(Amendment{index_, part, choice_.parts[part].text});
  }

  std::string_view text_of(std::size_t part) {
    const Amendment* amendment = amendment_of(part);
    return amendment != nullptr ? amendment->text : choice_.parts[part].text;
  }

  // Of a changed prompt.
  void remove_traces() {
    for (std::size_t i = 0; i < choice_.parts.size(); ++i) {
      const Part& part = choice_.parts[i];
      if (!expected_.nonce.empty() && contains(part.text, trim(expected_.nonce))) {
        remove_nonce(amend_part(i).text, expected_.nonce);
      }
      if (expected_.drop_signatures && part.kind == PartKind::reasoning) amend_part(i).drops_signature = true;
    }
  }

  // Whether the content is worth checking.
  bool check_finish() {
    const auto fail_as = [&](FailureKind kind, std::string_view what, bool usable = false) {
      fail(kind, std::string(what), usable,
           fmt::format("{} (finish reason \"{}\")", what, excerpt(choice_.native_finish, 60)));
    };
    switch (choice_.finish) {
      case Finish::stop:
      case Finish::tool_calls:
        return true;
      case Finish::paused:
        if (!is_plain_text() && !can_be_resumed())
          fail_as(FailureKind::truncated, "the output was left unfinished");
        break;
      case Finish::length:
      case Finish::context_full:
        check_overrun();
        break;
      case Finish::refusal:
        fail_as(FailureKind::refusal, "the request was refused", true);
        break;
      case Finish::filtered:
        fail_as(FailureKind::filtered, "the provider cut the output", is_plain_text());
        break;
      case Finish::malformed_call:
      case Finish::malformed_output:
        fail_as(FailureKind::malformed_call, "the provider could not use what the model wrote");
        finding_.in_calls = choice_.finish == Finish::malformed_call;
        break;
      case Finish::repetition:
        fail_as(FailureKind::loop, "the provider stopped a repetition");
        break;
      case Finish::bad_request:
        fail_as(FailureKind::bad_request, "the provider found fault with the request");
        break;
      case Finish::none:
        fail(FailureKind::unavailable, "the reply has no finish reason");
        break;
      case Finish::error:
      case Finish::unknown:
        fail_as(FailureKind::unavailable, "generation did not end normally");
        break;
    }
    return false;
  }

  void check_overrun() {
    const auto newest_first = std::views::reverse(choice_.parts);
    const auto last = std::ranges::find_if(newest_first, [](const Part& part) { return !part.text.empty(); });
    if (last == newest_first.end() && choice_.finish == Finish::context_full) {
      fail(FailureKind::context_length, "the prompt exceeds the context window");
      return;
    }
    const auto loop = last == newest_first.end() ? std::nullopt : loop_at_limit(*last, expected_);
    // Lines that only count may be an honest list, and then the caller has got as much as it asked for.
    const bool is_as_asked = is_plain_text() && expected_.callers_limit;
    const bool may_be_list = loop && loop->counts && is_as_asked && last->kind == PartKind::text;
    if (loop && !may_be_list) {
      fail(FailureKind::loop, "the output ran into its token limit while repeating: " + loop->description,
           is_plain_text() && loop->counts);
      return;
    }
    if (choice_.finish == Finish::context_full) {
      fail(FailureKind::truncated, "the output filled the context window", is_plain_text());
    } else if (!is_as_asked) {
      fail(FailureKind::truncated, "the output reached its token limit", is_plain_text());
    }
  }

  void check_calls() {
    const bool was_fine = !finding_.failure;
    for (std::size_t i = 0; i < choice_.parts.size(); ++i) {
      if (choice_.parts[i].kind == PartKind::call && !choice_.parts[i].incomplete) check_call(i);
    }
    finding_.in_calls = was_fine && finding_.failure;
  }

  void check_call(std::size_t part) {
    const std::string& name = choice_.parts[part].name;
    const auto tool = tool_named(request_, name);
    const bool forced =
        request_.tool_choice == ToolChoice::named || request_.tool_choice == ToolChoice::required;
    const bool lenient = !forced && !(tool && request_.tools[*tool].parameters.strict);
    if (trim(text_of(part)).empty()) amend_part(part).text = "{}";

    schema::Verdict verdict = check(text_of(part), tool ? expected_.tools.at(*tool) : SchemaPair());
    if (verdict.replacement) amend_part(part).text = std::move(*verdict.replacement);
    const bool is_object = trim(text_of(part)).starts_with('{');
    if (verdict.violations.empty() && !is_object && !tool)
      verdict.violations = {{"$", "expected an object", "$"}};
    for (schema::Violation& violation : verdict.violations) {
      violation.path = fmt::format("{} {}", excerpt(name, 64), violation.path);
      violation.schema_path = fmt::format("{} {}", tool ? name : "(unknown tool)", violation.schema_path);
    }
    if (verdict.status == schema::Verdict::Status::invalid_json) {
      violate(FailureKind::invalid_json, std::move(verdict.violations), false);
    } else if (!verdict.violations.empty()) {
      violate(FailureKind::schema_violation, std::move(verdict.violations), lenient && is_object);
    } else if (expected_.validate && request_.tool_choice == ToolChoice::named &&
               name != request_.forced_tool) {
      demand_call();
    } else if (name.empty() ||
               (expected_.validate && !tool && !request_.has_other_tools && !request_.tools.empty())) {
      fail(FailureKind::malformed_call, "the model called a tool that does not exist",
           lenient && !name.empty());
    } else if (expected_.validate && request_.format != dialect::Format::text && !expected_.may_call()) {
      fail(FailureKind::malformed_call, "the model called a tool where only JSON was asked for");
    }
  }

  void demand_call() {
    const bool named = request_.tool_choice == ToolChoice::named;
    const std::string message =
        named ? fmt::format("expected a call of the tool {}, found none", request_.forced_tool)
              : "expected a tool call, found none";
    violate(FailureKind::schema_violation, {{"$", message, "(tool call)"}}, is_plain_text());
  }

  // The caller's own stop sequence can be the first thing that the model writes. Only Claude's dialects tell
  // that from the end of a turn; elsewhere the count of tokens shows if an answer was lost before it.
  bool may_have_met_stop_sequence() const {
    if (choice_.native_finish == "stop_sequence") return true;
    if (!request_.has_stop || choice_.native_finish == "end_turn") return false;
    constexpr std::int64_t spare_tokens = 32;  // for white space and a template's own
    const std::int64_t explained = std::ssize(request_.stop.raw()) + spare_tokens;
    return has(PartKind::reasoning) || request_.choices > 1 || usage_.output - usage_.reasoning <= explained;
  }

  void check_answer() {
    if (is_plain_text() && !has(PartKind::text) && may_have_met_stop_sequence()) return;
    const bool has_other_content = has(PartKind::media) || has(PartKind::opaque);
    if (!has(PartKind::text) && !(is_plain_text() && (has_other_content || request_.after_tool_result))) {
      // A built-in tool can be the one that was forced, and an approval request stands for an answer.
      if (!has(PartKind::opaque) || !request_.has_other_tools)
        fail(FailureKind::empty, "the reply has no content");
      return;
    }
    const bool must_call =
        request_.tool_choice == ToolChoice::named || request_.tool_choice == ToolChoice::required;
    if (expected_.needs_call || (must_call && expected_.validate && !has(PartKind::opaque))) {
      demand_call();
    } else if (request_.format != dialect::Format::text) {
      check_json();
    }
  }

  void check_json() {
    // What is said before a built-in tool runs is commentary too; the answer is the last run of text.
    std::vector<std::size_t> run;
    bool interrupted = false;
    for (std::size_t i = 0; i < choice_.parts.size(); ++i) {
      const Part& part = choice_.parts[i];
      if (part.kind == PartKind::opaque) interrupted = true;
      if (part.kind != PartKind::text || part.text.empty() || part.commentary || part.incomplete) continue;
      if (std::exchange(interrupted, false)) run.clear();
      run.push_back(i);
    }
    std::string joined;
    for (std::size_t i = 0; run.size() > 1 && i < run.size(); ++i) joined += text_of(run[i]);

    schema::Verdict verdict = check(run.size() == 1 ? text_of(run.front()) : joined, expected_.response);
    if (verdict.replacement) {
      for (const std::size_t part : run) amend_part(part).text = std::exchange(*verdict.replacement, {});
    }
    if (verdict.status == schema::Verdict::Status::valid) return;
    const bool parses = verdict.status != schema::Verdict::Status::invalid_json;
    violate(parses ? FailureKind::schema_violation : FailureKind::invalid_json, std::move(verdict.violations),
            false);
  }

  schema::Verdict check(std::string_view output, SchemaPair schemas) {
    schema::Verdict verdict =
        schema::check(output, expected_.validate ? schemas.original : nullptr, schemas.sent);
    finding_.healed = finding_.healed || verdict.healed;
    return verdict;
  }

  const dialect::Choice& choice_;
  std::size_t index_;
  const dialect::Usage& usage_;  // of the whole reply
  const Expectation& expected_;
  const dialect::RequestView& request_;
  Finding& finding_;
  std::unordered_map<std::size_t, std::size_t> amendment_places_;  // by part
};

}  // namespace

std::optional<std::size_t> Expectation::tool_sent_as(std::string_view name) const {
  return tool_named(*request, restoration != nullptr ? restoration->callers_name(name) : name);
}

bool Expectation::may_call() const {
  return request->tool_choice != ToolChoice::none && (request->has_other_tools || !request->tools.empty());
}

LoopHints Expectation::hints_for(const Part& part) const {
  const auto json_under = [](SchemaPair schemas) {
    return LoopHints{LoopHints::Channel::json,
                     schemas.original != nullptr ? schemas.original->root() : json::Value()};
  };
  if (part.kind == PartKind::reasoning || part.commentary) return {LoopHints::Channel::reasoning};
  if (part.kind == PartKind::call) {
    const auto tool = tool_sent_as(part.name);
    return json_under(tool ? tools.at(*tool) : SchemaPair());
  }
  return request->format == dialect::Format::text ? LoopHints() : json_under(response);
}

Finding inspect(const dialect::Reply& reply, const Expectation& expectation) {
  Finding finding;
  const dialect::Choice silence{.finish = Finish::stop};
  if (reply.choices.empty()) Inspector(silence, 0, reply.usage, expectation, finding).run();
  for (std::size_t i = 0; i < reply.choices.size(); ++i)
    Inspector(reply.choices[i], i, reply.usage, expectation, finding).run();
  return finding;
}

void amend(dialect::Reply& reply, const std::vector<Amendment>& amendments) {
  for (const Amendment& amendment : amendments) {
    Part& part = reply.choices.at(amendment.choice).parts.at(amendment.part);
    part.text = amendment.text;
    if (amendment.drops_signature) part.signature.clear();
  }
}

void remove_nonce(std::string& text, std::string_view nonce) {
  if (nonce.empty()) return;
  std::string comment(trim(nonce));
  for (int spelling = 0; spelling < 2; ++spelling) {
    for (const char* ending : {"\n", "\\n", ""}) replace_all(text, comment + ending, "");
    // As Go's encoder writes it.
    replace_all(comment, "<", "\\u003c");
    replace_all(comment, ">", "\\u003e");
  }
}

}  // namespace backstop::inspect
