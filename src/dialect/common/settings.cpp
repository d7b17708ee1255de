#include "dialect/common/settings.hpp"

#include <algorithm>

#include "backstop/core/json_writer.hpp"
#include "backstop/dialect/dialect.hpp"
#include "dialect/common/editing.hpp"
#include "dialect/common/limits.hpp"
#include "dialect/common/reading.hpp"

namespace backstop::dialect {
namespace {

// In the order of Param.
constexpr std::array<Setting, param_names.size()> param_settings{
    Setting::temperature, Setting::top_p, Setting::top_k, Setting::seed, Setting::stop, Setting::reasoning};

// The names are for is_spelling, and no two dialects give one a different meaning.
constexpr Named<Setting> setting_fields[] = {
    {"temperature", Setting::temperature},
    {"topp", Setting::top_p},
    {"topk", Setting::top_k},
    {"seed", Setting::seed},
    {"randomseed", Setting::seed},
    {"stop", Setting::stop},
    {"stopsequences", Setting::stop},
    {"frequencypenalty", Setting::penalties},
    {"presencepenalty", Setting::penalties},
    {"reasoning", Setting::reasoning},
    {"reasoningeffort", Setting::reasoning},
    {"thinking", Setting::reasoning},
    {"thinkingconfig", Setting::reasoning},
    {"enablethinking", Setting::reasoning},
    {"effort", Setting::reasoning},
    {"toolchoice", Setting::forced_tool},
    {"functioncall", Setting::forced_tool},
    {"functioncallingconfig", Setting::forced_tool},
    {"paralleltoolcalls", Setting::parallel_calls},
    {"cachecontrol", Setting::cache_marks},
    {"user", Setting::hints},
    {"metadata", Setting::hints},
    {"clientmetadata", Setting::hints},
    {"labels", Setting::hints},
    {"servicetier", Setting::hints},
    {"promptcachekey", Setting::hints},
    {"promptcacheretention", Setting::hints},
    {"safetyidentifier", Setting::hints},
    {"verbosity", Setting::hints},
    {"prediction", Setting::hints},
    {"contextmanagement", Setting::hints},
    {"truncation", Setting::hints},
    {"mediaresolution", Setting::hints},
    // One compatible host's extensions, which the next does not know.
    {"minp", Setting::hints},
    {"repetitionpenalty", Setting::hints},
    {"chattemplatekwargs", Setting::hints},
    {"includereasoning", Setting::hints},
    {"reasoningformat", Setting::hints},
    {"provider", Setting::hints},
    {"usage", Setting::hints},
};

bool holds_more_settings(json::Value member) {
  return member.is_object() &&
         is_any_spelling(member.key(), {"generationconfig", "outputconfig", "toolconfig", "text"});
}

// Fields that are hints only with some values.
bool says_nothing(json::Value member, json::Value holder) {
  const std::string_view key = member.key();
  if (key == "n") return member.integer() == 1;
  if (key == "store") return holder["messages"].exists();  // Responses would store by default
  if (key == "include")
    return member.size() == 0 || (member.size() == 1 && member.at(0).str().starts_with("reasoning."));
  if (key == "logprobs") return member.is_false();
  if (key == "logit_bias") return member.size() == 0;
  return is_one_of(key, {"tools", "tool_choice"}) && holder["messages"] && holder["tools"].size() == 0;
}

std::optional<Setting> setting_in(json::Value member, json::Value holder) {
  if (says_nothing(member, holder)) return Setting::hints;
  for (const auto& [name, setting] : setting_fields) {
    if (is_spelling(member.key(), name)) return setting;
  }
  return std::nullopt;
}

Sampling callers_sampling(const RequestView& request) {
  Sampling sampling{.stop = strings_of(request.stop)};
  for_each_setting(request.body, [&](Setting setting, json::Value member) {
    if (setting == Setting::temperature) sampling.temperature = member;
    if (setting == Setting::top_p) sampling.top_p = member;
    if (setting == Setting::top_k) sampling.top_k = member;
    if (setting == Setting::seed) sampling.seed = member;
  });
  return sampling;
}

// The members of `body` that hold one of `settings`, in their places.
std::string only_settings(json::Value body, Settings settings) {
  std::string text;
  json::Writer out(text);
  out.begin_object();
  for (const json::Value member : body) {
    if (holds_more_settings(member)) {
      const std::string inner = only_settings(member, settings);
      if (inner != "{}") out.key(member.key()).raw(inner);
    } else if (const auto setting = setting_in(member, body); setting && settings.has(*setting)) {
      out.key(member.key()).value(member);
    }
  }
  out.end_object();
  return text;
}

// What the dialect's own writer makes of `settings`, given a request that has little else. It knows the
// fields, the ranges and what goes together.
std::string written_settings(Settings settings, const RequestView& request, const Changes& changes) {
  const CallerDialect& dialect = caller_dialect(request.dialect);
  Conversation conversation;
  conversation.turns.push_back({.blocks = {text_block("-")}});
  if (!request.tools.empty()) conversation.tools.push_back({.name = "tool"});
  if (request.forces_tool()) conversation.tool_choice = ToolChoice::required;
  conversation.max_tokens = limit_to_send(request, changes);
  if (!conversation.max_tokens) conversation.max_tokens = request.max_tokens;
  conversation.sampling = callers_sampling(request);
  conversation.reasoning = dialect.read_reasoning(request.body);

  Adjustments adjustments;
  const auto body = dialect.write_conversation(
      conversation, {.params = changes.params, .quirks = changes.quirks, .adjustments = &adjustments});
  if (settings.has(Setting::stop) && adjustments.left_out.has(Setting::some_stops))
    changes.note(Setting::some_stops);
  Settings wanted;
  for (const Setting setting : param_settings) {
    if (!settings.has(setting)) continue;
    wanted.add(setting);
    if (adjustments.left_out.has(setting)) changes.note(setting);
  }
  json::Document document;
  return body && document.parse(*body) ? only_settings(document.root(), wanted) : "{}";
}

// Without its list of allowed tools, the request would offer more than the caller meant.
bool narrows_tools(json::Value choice, const RequestView& request) {
  return request.tool_choice == ToolChoice::required && contains(choice.raw(), "allowed");
}

void erase_settings(json::Value body, Settings settings, const RequestView& request, const Changes& changes,
                    json::Splice& splice) {
  for_each_setting(body, [&](Setting setting, json::Value member) {
    if (!settings.has(setting)) return;
    if (setting == Setting::forced_tool && (!request.forces_tool() || narrows_tools(member, request))) return;
    if (setting == Setting::hints && std::ranges::count(changes.quirks.refused_hints, member.key()) == 0)
      return;
    // An older host does not know the holder either.
    const json::Value config = body["output_config"];
    splice.erase(config.size() == 1 && (*config.begin()).node() == member.node() ? config : member);
    if (changes.quirks.refused.has(setting) && setting != Setting::stop) changes.note(setting);
  });
  if (!settings.has(Setting::strict_tools)) return;
  for (const json::Value tool : body["tools"]) {
    const json::Value strict = (tool["function"] ? tool["function"] : tool)["strict"];
    splice.erase(strict);
    if (strict.is_true()) changes.note(Setting::strict_tools);
  }
}

}  // namespace

ParamChoices::ParamChoices(const Params* params) : params_(params) {
  if (params == nullptr) return;
  std::string values;
  json::Writer out(values);
  out.begin_array();
  for (std::size_t at = 0; at < param_names.size(); ++at) {
    const auto param = static_cast<Param>(at);
    out.raw(first_known(params->set[param], first_known(params->defaults[param], "null")));
  }
  out.end_array();
  if (!values_.adopt(std::move(values))) params_ = nullptr;
}

bool ParamChoices::overrides(Param param, bool caller_gave) const {
  if (params_ == nullptr) return false;
  return params_->drops(param) || !params_->set[param].empty() || (!caller_gave && value_of(param));
}

json::Value ParamChoices::choose(Param param, json::Value callers) const {
  return overrides(param, static_cast<bool>(callers)) ? value_of(param) : callers;
}

void ParamChoices::apply(Sampling& sampling, Reasoning& reasoning) const {
  if (params_ == nullptr) return;
  sampling.temperature = choose(Param::temperature, sampling.temperature);
  sampling.top_p = choose(Param::top_p, sampling.top_p);
  sampling.top_k = choose(Param::top_k, sampling.top_k);
  sampling.seed = choose(Param::seed, sampling.seed);
  if (overrides(Param::stop, !sampling.stop.empty())) sampling.stop = strings_of(value_of(Param::stop));
  if (!overrides(Param::reasoning, is_given(reasoning))) return;
  const json::Value amount = value_of(Param::reasoning);
  const bool shown = reasoning.shown && amount;
  reasoning = amount.is_string() ? Reasoning{effort_named(amount.str())}
                                 : reasoning_with_budget(amount.integer().value_or(-1));
  reasoning.shown = shown;
}

std::vector<std::string> take_refused_stops(std::vector<std::string_view>& stops, const Quirks& quirks,
                                            Id target) {
  const bool takes_none = quirks.lacks(Setting::stop) || !traits_of(target).has_stop_sequences;
  const std::size_t most = takes_none ? 0 : quirks.most_stops;
  std::vector<std::string> refused;
  std::vector<std::string_view> taken;
  for (const std::string_view stop : stops) {
    if (stop.empty()) continue;
    if (taken.size() < most && !(quirks.no_blank_stops && trim(stop).empty())) {
      taken.push_back(stop);
    } else {
      refused.emplace_back(stop);
    }
  }
  stops = std::move(taken);
  return refused;
}

std::vector<std::string> unsent_stops(const RequestView& request, const Changes& changes, Id target) {
  if (!request.has_stop && changes.params == nullptr) return {};
  if (!needs_translation(request, target, changes.quirks) &&
      !settings_to_rewrite(request, changes).has(Setting::stop)) {
    return {};
  }
  const ParamChoices params(changes.params);
  Sampling sampling{.stop = strings_of(request.stop)};
  Reasoning reasoning;
  params.apply(sampling, reasoning);
  return take_refused_stops(sampling.stop, changes.quirks, target);
}

void for_each_setting(json::Value body, const std::function<void(Setting, json::Value)>& visit) {
  for (const json::Value member : body) {
    if (holds_more_settings(member)) {
      for_each_setting(member, visit);
    } else if (const auto setting = setting_in(member, body)) {
      visit(*setting, member);
    }
  }
}

Settings settings_to_rewrite(const RequestView& request, const Changes& changes) {
  Settings settings = changes.quirks.refused;
  if (settings.has(Setting::some_stops)) settings.add(Setting::stop);
  if (changes.params == nullptr) return settings;

  Settings given;
  for_each_setting(request.body, [&](Setting setting, json::Value member) {
    if (member) given.add(setting);
  });
  if (!request.has_stop) given.remove(Setting::stop);
  if (!is_given(caller_dialect(request.dialect).read_reasoning(request.body)))
    given.remove(Setting::reasoning);
  const ParamChoices params(changes.params);
  for (std::size_t at = 0; at < param_settings.size(); ++at) {
    if (params.overrides(static_cast<Param>(at), given.has(param_settings[at])))
      settings.add(param_settings[at]);
  }
  // Which of these Claude takes depends on the others.
  const bool affects_sampling =
      settings.has(Setting::reasoning) || settings.has(Setting::temperature) || settings.has(Setting::top_p);
  if (changes.quirks.claude && affects_sampling)
    settings.add({Setting::temperature, Setting::top_p, Setting::top_k});
  return settings;
}

void rewrite_settings(std::string& body, Settings settings, const RequestView& request,
                      const Changes& changes) {
  // A default adds what the request lacks, and then there is nothing to take out.
  bool has_any = settings.has(Setting::strict_tools);
  for_each_setting(request.body, [&](Setting setting, json::Value) { has_any |= settings.has(setting); });
  if (has_any) {
    revise(body, [&](json::Value root, json::Splice& splice) {
      erase_settings(root, settings, request, changes, splice);
    });
  }
  merge_into(body, written_settings(settings, request, changes));
}

}  // namespace backstop::dialect
