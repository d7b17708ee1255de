#include <array>

#include "dialect/common/reading.hpp"
#include "dialect/common/settings.hpp"
#include "dialect/corrections/refusal.hpp"

namespace backstop::dialect {
namespace {

// Wordings that are about the model, whatever value the request had.
constexpr std::string_view lacks_feature =
    "unsupported parameter|not supported with this model|not supported for this model|not supported on this "
    "model|"
    "not supported by this model|only the default|deprecated|unknown parameter|unrecognized request argument|"
    "extra inputs|unknown name|does not support parameter|is not enabled|doesn't support the|does not "
    "support thinking";

struct SettingRule {
  Setting setting;
  std::string_view says;
};

// A refusal often names two settings that do not go together. The one that comes first here gives way.
constexpr auto setting_rules = std::to_array<SettingRule>({
    {Setting::forced_tool, "tool_choice|toolchoice|forced function calling|tool choice"},
    {Setting::parallel_calls, "parallel_tool_calls"},
    {Setting::strict_tools, "function.strict|custom.strict|].strict|strict tool*|toolspec.strict"},
    {Setting::cache_marks, "cache_control|prompt_cache_breakpoint|cachepoint|prompt caching"},
    {Setting::top_k, "top_k|topk"},
    {Setting::top_p, "top_p|topp"},
    {Setting::temperature, "temperature"},
    {Setting::penalties, "frequency_penalty|presence_penalty|frequencypenalty|presencepenalty|penalty"},
    {Setting::stop,
     "'stop'|stop_sequences|stopsequences|stop sequence*|$.stop|len(stop)|: stop|parameter stop"},
    {Setting::seed, "seed|random_seed"},
    {Setting::hints, "encrypted content is not supported|'include'"},  // and any that the request has
    {Setting::reasoning,
     "reasoning|reasoning_effort|reasoningeffort|thinking*|effort|enable_thinking|budget_tokens"},
});

// A value that no model takes is a mistake for the caller to hear about.
bool is_nonsense(Setting setting, json::Value body) {
  bool nonsense = false;
  for_each_setting(body, [&](Setting found, json::Value value) {
    if (found != setting || !value) return;
    const double number = value.number().value_or(-1);
    if (setting == Setting::temperature) nonsense |= number < 0 || number > 2;
    if (setting == Setting::top_p) nonsense |= number < 0 || number > 1;
    if (setting == Setting::top_k || setting == Setting::seed || setting == Setting::penalties)
      nonsense |= !value.is_number();
    if (setting == Setting::reasoning && value.is_string())
      nonsense |= effort_named(value.str()) == Effort::unset && !is_one_of(value.str(), {"auto", "default"});
  });
  return nonsense;
}

// The keys of the request's hints that the refusal names.
std::vector<std::string> blamed_hints(const Refusal& refusal) {
  std::vector<std::string> keys;
  if (refusal.translated) return keys;
  for_each_setting(refusal.request.body, [&](Setting setting, json::Value member) {
    if (setting != Setting::hints) return;
    const std::string key = to_lower(member.key());
    // A plain word such as "user" counts only where it stands as a name.
    const std::string as_name =
        contains(key, "_") ? key : concat({"'", key, "'|", key, ":|: ", key, "|.", key, "'"});
    if (refusal.failure.param == key || refusal.complaint.says(as_name)) keys.emplace_back(member.key());
  });
  return keys;
}

// Leaves out as little as gets the request taken.
void give_way(Setting setting, const Refusal& refusal, Quirks& quirks) {
  const Complaint& complaint = refusal.complaint;
  const auto most_stops = complaint.number_after(
      "maximum length|at most|must not exceed|len(stop) >|less than or equal to|maximum number of items is");
  if (setting == Setting::stop && complaint.says("non-whitespace|is blank") &&
      !(quirks.no_blank_stops && quirks.refused.has(Setting::some_stops))) {
    quirks.no_blank_stops = true;
    quirks.refused.add(Setting::some_stops);
  } else if (setting == Setting::stop && most_stops && !quirks.refused.has(Setting::some_stops)) {
    quirks.most_stops = static_cast<std::size_t>(*most_stops);
    quirks.refused.add(Setting::some_stops);
  } else if (setting == Setting::reasoning &&
             complaint.says("thinking level|thinking_level|thinkinglevel|adaptive thinking") &&
             refusal.translated && !quirks.reasons_by_budget) {
    quirks.reasons_by_budget = true;
  } else {
    if (setting == Setting::reasoning) {
      quirks.no_reasoning_with_tools =
          complaint.says("function tools with reasoning_effort") && !quirks.refused.has(setting);
    }
    if (setting == Setting::cache_marks) {
      quirks.cache_markers = quirks.cache_breakpoints = false;
      quirks.rewrite_history = true;
    }
    quirks.refused.add(setting);
    // The table was right about this one, so the others need not cost a call each.
    if (quirks.unsupported.has(setting)) quirks.refused.add(quirks.unsupported);
  }
}

}  // namespace

std::optional<Correction> without_setting(const Refusal& refusal, const AltersRequest& alters) {
  const Complaint& complaint = refusal.complaint;
  const bool about_model =
      complaint.says(lacks_feature) && !complaint.says("supported values|range|must be|should be");
  // Pydantic and Google name every unknown field at once.
  const bool lists_all = complaint.says("extra_forbidden|unknown name");
  const Settings from_params = settings_to_rewrite(refusal.request, {.params = refusal.sent.params});
  Quirks quirks = refusal.sent.quirks;
  for (const auto& [setting, names] : setting_rules) {
    const std::vector<std::string> hints =
        setting == Setting::hints ? blamed_hints(refusal) : std::vector<std::string>();
    if ((hints.empty() && !complaint.says(names)) || is_nonsense(setting, refusal.request.body)) continue;
    const bool is_sampling =
        setting == Setting::temperature || setting == Setting::top_p || setting == Setting::top_k;
    const bool is_callers =
        !from_params.has(setting) && (!refusal.translated || (is_sampling && !about_model));
    if (is_callers && refusal.chosen) continue;
    Quirks next = quirks;
    give_way(setting, refusal, next);
    next.refused_hints.insert(next.refused_hints.end(), hints.begin(), hints.end());
    if (next == quirks || !alters(next)) continue;
    quirks = next;
    if (!lists_all) break;
  }
  if (quirks == refusal.sent.quirks) return std::nullopt;
  // A lesson is shared by routes, and another route's `params` are not this one's.
  return Correction{quirks, refusal.translated && about_model && from_params.empty()};
}

}  // namespace backstop::dialect
