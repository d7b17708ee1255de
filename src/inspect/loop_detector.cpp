#include "backstop/inspect/loop_detector.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>

#include "backstop/core/text.hpp"
#include "inspect/loop_position.hpp"
#include "inspect/loop_repetition.hpp"

// Text is only copied as it arrives, and looked at each time its total length reaches a multiple of a fixed
// step. That keeps the cost per event low, and the verdict the same however the text was cut up.
namespace backstop::inspect {
namespace {

constexpr std::size_t look_every = 512;
constexpr std::size_t drift_look_every = 4096;
constexpr std::size_t kept_bytes = loop_window + 3 * look_every;
constexpr std::size_t drift_cut_characters = 12000;
constexpr std::size_t drift_limit_bytes = 1536;
constexpr std::size_t opening_bytes = 2048;

// A run counts once it is this long and holds this many copies.
struct Evidence {
  std::size_t characters;
  std::size_t copies;
};
using EitherEvidence = std::array<Evidence, 2>;

struct RunRule {
  std::string_view name;
  EitherEvidence to_cut;
  EitherEvidence at_limit;
};

// A year of daily values is the longest run of equal items that output often has good reason for.
constexpr std::size_t over_a_year = 400;

constexpr RunRule words_rule{"a phrase", {{{3400, 5}, {2000, 500}}}, {{{1000, 3}, {300, 8}}}};
constexpr RunRule drawing_rule{"punctuation or space", {{{9000, 5}, {2000, 300}}}, {{{2000, 8}, {500, 50}}}};
constexpr RunRule values_rule{"a value", {{{9000, 5}, {9000, 5}}}, {{{5000, 5}, {800, over_a_year}}}};
constexpr RunRule free_strings_rule{"a string", {{{9000, 5}, {3000, over_a_year}}}, words_rule.at_limit};
constexpr RunRule records_rule{"a row", {{{9000, 5}, {9000, 5}}}, {{{3000, 4}, {1500, 10}}}};
constexpr RunRule filler_rule{"space or digits in JSON", {{{1000, 8}, {1000, 8}}}, {{{200, 8}, {200, 8}}}};
constexpr RunRule forbidden_rule{
    "more than the schema allows", {{{1000, 3}, {500, 8}}}, {{{500, 3}, {100, 8}}}};

// The stretch at the end of the output that repeats exactly.
struct ExactRun {
  std::size_t period = 0;
  std::size_t bytes = 0;
  std::size_t characters = 0;

  std::size_t copies() const { return bytes / period; }
  bool meets(const EitherEvidence& either) const {
    return std::ranges::any_of(either, [this](const Evidence& evidence) {
      return characters >= evidence.characters && copies() >= evidence.copies;
    });
  }
};

// `run` was the run before the last `added` bytes of `text`. Following it lets it outgrow the window.
std::optional<ExactRun> continued(const ExactRun& run, std::string_view text, std::size_t added) {
  const std::size_t at = text.size() - added;
  if (run.period == 0 || text.substr(at) != text.substr(at - run.period, added)) return std::nullopt;
  return ExactRun{run.period, run.bytes + added, run.characters + count_characters(text.substr(at))};
}

ExactRun find_run(std::string_view text) {
  const PeriodicTail tail = longest_periodic_tail(text);
  return {tail.period, tail.bytes, count_characters(text.substr(text.size() - tail.bytes))};
}

// The content of a JSON string as it will be read, near enough to see its lines and quotes.
std::string loosely_unescaped(std::string_view content) {
  std::string text(content);
  replace_all(text, "\\n", "\n");
  replace_all(text, "\\t", "\t");
  replace_all(text, "\\\"", "\"");
  return text;
}

const RunRule& rule_for(Matter matter) {
  constexpr std::array rules{&words_rule, &drawing_rule, &values_rule, &records_rule};
  return *rules.at(static_cast<std::size_t>(matter));
}

// The output at one moment: its end, how long it is in all, and what the request says about that place.
struct OutputView {
  std::string_view text;
  std::size_t total;
  const JsonPosition& position;
  json::Value schema;

  // Nothing if the schema asks for the run.
  const RunRule* rule_of(const ExactRun& run, bool at_limit) const {
    // Two copies show every join between them, and a short unit needs more to be recognised.
    std::size_t sample_size = std::min({std::max<std::size_t>(2 * run.period, 64), run.bytes, text.size()});
    // The second half of an escape would pass for a letter.
    if (sample_size < text.size() && text[text.size() - sample_size - 1] == '\\') ++sample_size;
    const std::string_view sample = text.substr(text.size() - sample_size);
    const std::size_t first_copy_end = total - run.bytes + run.period;

    if (position.in_string() && position.string_start() <= first_copy_end) {
      const SizeVerdict size = position.judge_string(schema);
      if (size.too_long) return &forbidden_rule;
      return size.too_short ? nullptr : &rule_for(matter_of(loosely_unescaped(sample)));
    }
    const bool blank = trim(sample).empty();
    const bool digits = sample.find_first_not_of("0123456789") == std::string_view::npos;
    if ((blank && position.is_json()) || (digits && position.in_structure())) return &filler_rule;

    const auto size = contains(sample, ",") ? position.judge_array(schema, first_copy_end) : std::nullopt;
    if (!size) return &rule_for(matter_of(sample));
    if (size->too_long || size->unique_items) return &forbidden_rule;
    if (size->too_short || (size->within_most && !at_limit)) return nullptr;
    if (size->free_strings) return &free_strings_rule;
    return contains(sample, "{") && contains(sample, ":") ? &records_rule : &values_rule;
  }

  std::optional<Loop> exact_loop(const ExactRun& run, bool at_limit) const {
    if (run.period == 0 || !run.meets(at_limit ? forbidden_rule.at_limit : forbidden_rule.to_cut)) {
      return std::nullopt;
    }
    const RunRule* rule = rule_of(run, at_limit);
    if (rule == nullptr || !run.meets(at_limit ? rule->at_limit : rule->to_cut)) return std::nullopt;
    Loop loop{.characters = run.characters,
              .description = fmt::format("{} repeated {} times over {} characters", rule->name, run.copies(),
                                         run.characters)};
    if (rule == &filler_rule) loop.prospect = Loop::Prospect::endless;
    if (rule == &forbidden_rule) loop.prospect = Loop::Prospect::invalid;
    return loop;
  }

  // White space and the digits of a number can run on in no fixed pattern.
  std::optional<Loop> endless_filler(bool at_limit) const {
    const auto tail_of = [this](std::string_view set) {
      return text.size() - 1 - text.find_last_not_of(set);
    };
    constexpr std::size_t beyond_reason = 3400;
    const bool between_values = position.is_json() && !position.in_string();
    const std::size_t most_space = at_limit || between_values ? 1000 : beyond_reason;
    if (!position.in_string() && tail_of(" \t\r\n") >= most_space)
      return Loop{.prospect = between_values ? Loop::Prospect::endless : Loop::Prospect::may_end,
                  .description = "white space without end"};
    if (position.in_structure() && tail_of("0123456789") >= beyond_reason)
      return Loop{.prospect = Loop::Prospect::endless, .description = "a number without end"};
    return std::nullopt;
  }

  // Rows that differ only in their numbers are good output, until there are more than the schema allows.
  bool counts_past_bound(std::size_t bytes) const {
    if (!schema || total <= bytes) return false;
    const auto size = position.judge_array(schema, total - bytes);
    return size && size->too_long && repeats_but_for_numbers(text, bytes);
  }

  // No reason for a cut: a string that is merely too long, and ends, gets a repair turn.
  bool counts_past_length(std::size_t bytes) const {
    return position.judge_string(schema).too_long && position.string_start() + bytes <= total &&
           repeats_but_for_numbers(text, bytes);
  }

  // The free text at the end of the output, if it is longer than `bytes`. In JSON that is the open string.
  std::string_view free_text(std::size_t bytes, std::string& storage) const {
    if (!position.is_json()) return text.size() > bytes ? text : std::string_view();
    const std::size_t size =
        position.in_string() ? std::min(total - position.string_start(), text.size()) : 0;
    if (size <= bytes) return {};
    storage = loosely_unescaped(text.substr(text.size() - size));
    return storage;
  }
};

constexpr std::string_view past_bound = "similar items repeated past the size that the schema allows";
constexpr std::string_view drifting = "the same text repeated with small changes";

}  // namespace

struct LoopDetector::State {
  explicit State(LoopHints given) : hints(given), position(given.channel == LoopHints::Channel::json) {}

  std::string_view window() const {
    return std::string_view(recent).substr(recent.size() - std::min(recent.size(), loop_window));
  }

  std::string opening(const JsonPosition& at) const {
    const std::string start = saved_opening.empty() ? recent.substr(0, opening_bytes) : saved_opening;
    return at.is_json() ? loosely_unescaped(start) : start;
  }

  // Grows in three steps, so that a short answer takes little and a long one no more than it needs.
  void keep(std::string_view piece) {
    if (recent.size() + piece.size() > kept_bytes) {
      if (saved_opening.empty()) saved_opening = recent.substr(0, opening_bytes);
      recent.erase(0, recent.size() - loop_window);
    }
    if (const std::size_t needed = recent.size() + piece.size(); needed > recent.capacity()) {
      recent.reserve(needed <= look_every       ? look_every
                     : needed <= 4 * look_every ? 4 * look_every
                                                : kept_bytes);
    }
    recent += piece;
    total += piece.size();
  }

  void look() {
    const std::string_view text = window();
    position.advance(text.substr(text.size() - look_every));
    if (const auto longer = continued(run, text, look_every)) {
      run = *longer;
    } else {
      run = tail_recurs(text, look_every / 2) ? find_run(text) : ExactRun{};
    }
    const OutputView view{text, total, position, hints.schema};
    verdict = view.exact_loop(run, false);
    if (!verdict) verdict = view.endless_filler(false);
    if (!verdict && total % drift_look_every == 0) look_for_drift(view);
  }

  void look_for_drift(const OutputView& view) {
    if (view.counts_past_bound(drift_limit_bytes))
      verdict = Loop{.prospect = Loop::Prospect::invalid, .description = std::string(past_bound)};
    std::string storage;
    const std::string_view text = view.free_text(drift_look_every, storage);
    const auto goes_in_circles = [&] {
      return hints.channel == LoopHints::Channel::reasoning &&
             (rambles(text, drift_look_every) || counts_sentences(opening(position), text, drift_look_every));
    };
    // An exact run has its own rules, which may allow it.
    const bool stale = run.bytes < loop_window && !text.empty() &&
                       (says_nothing_new(text, drift_look_every) || renumbers_items(text, drift_look_every) ||
                        goes_in_circles()) &&
                       !lists_verdicts(text, drift_look_every);
    stale_characters = stale ? stale_characters + count_characters(text) * drift_look_every / text.size() : 0;
    if (stale_characters >= drift_cut_characters)
      verdict = Loop{.counts = true, .characters = stale_characters, .description = std::string(drifting)};
  }

  std::optional<Loop> verdict_at_limit() const {
    if (verdict) return verdict;
    std::string_view text = window();
    const std::size_t unseen = total % look_every;
    JsonPosition end = position;
    end.advance(text.substr(text.size() - unseen));

    // A limit that falls inside a character leaves a replacement for it.
    constexpr std::string_view replacement = "\xEF\xBF\xBD";
    if (text.ends_with(replacement)) text.remove_suffix(replacement.size());
    const OutputView view{text, total, end, hints.schema};
    const ExactRun found = find_run(text);
    const ExactRun followed = continued(run, window(), unseen).value_or(found);
    const ExactRun& last_run = followed.bytes > loop_window ? followed : found;
    if (auto exact = view.exact_loop(last_run, true)) return exact;
    if (auto filler = view.endless_filler(true)) return filler;
    if (view.counts_past_bound(drift_limit_bytes / 2) || view.counts_past_length(drift_limit_bytes / 2))
      return Loop{.prospect = Loop::Prospect::invalid, .description = std::string(past_bound)};

    std::string storage;
    const std::string_view prose = view.free_text(drift_limit_bytes, storage);
    if (prose.empty() || last_run.bytes >= loop_window / 2) return std::nullopt;
    const std::string start = opening(end);
    if (list_ran_dry(start, prose, drift_limit_bytes))
      return Loop{.counts = true, .description = std::string(drifting)};
    if (lists_verdicts(prose, drift_limit_bytes)) return std::nullopt;
    if (says_nothing_new(prose, drift_limit_bytes) || counts_sentences(start, prose, drift_limit_bytes) ||
        counts_terms(prose, drift_limit_bytes) || rambles(prose, drift_limit_bytes) ||
        stutters(prose, drift_limit_bytes) || only_indents(prose, drift_limit_bytes)) {
      return Loop{.counts = true, .description = std::string(drifting)};
    }
    return std::nullopt;
  }

  LoopHints hints;
  std::string recent;
  std::string saved_opening;  // once `recent` has lost it
  std::size_t total = 0;
  JsonPosition position;  // as of the last look, and so is the run
  ExactRun run;
  std::size_t stale_characters = 0;
  std::optional<Loop> verdict;
};

LoopDetector::LoopDetector(LoopHints hints) : state_(std::make_unique<State>(hints)) {}
LoopDetector::LoopDetector(LoopDetector&&) noexcept = default;
LoopDetector& LoopDetector::operator=(LoopDetector&&) noexcept = default;
LoopDetector::~LoopDetector() = default;

bool LoopDetector::feed(std::string_view text) {
  State& state = *state_;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, look_every - state.total % look_every);
    state.keep(piece);
    if (state.total % look_every == 0) state.look();
    text.remove_prefix(piece.size());
  }
  return state.verdict.has_value();
}

bool LoopDetector::repeating_at_limit() const { return state_->verdict_at_limit().has_value(); }

std::string LoopDetector::describe() const {
  return state_->verdict_at_limit().value_or(Loop{.description = "no repetition"}).description;
}

const std::optional<Loop>& LoopDetector::loop() const { return state_->verdict; }

std::optional<Loop> LoopDetector::loop_at_limit() const { return state_->verdict_at_limit(); }

}  // namespace backstop::inspect
