#include <fmt/format.h>

#include <algorithm>

#include "backstop/core/text.hpp"
#include "sections.hpp"

namespace backstop::config {
namespace {

void read_timeouts(const Node& map, Timeouts& timeouts) {
  read_fields(map, {{"connect", [&](const Node& n) { timeouts.connect = read_duration(n); }},
                    {"first_token", [&](const Node& n) { timeouts.first_token = read_duration(n); }},
                    {"idle", [&](const Node& n) { timeouts.idle = read_duration(n); }},
                    {"attempt", [&](const Node& n) { timeouts.attempt = read_duration(n); }},
                    {"total", [&](const Node& n) { timeouts.total = read_duration(n); }}});
  timeouts.attempt_is_set |= map.find("attempt") != nullptr;
  timeouts.first_token_is_set |= map.find("first_token") != nullptr;
  timeouts.total_is_set |= map.find("total") != nullptr;
}

void read_token_limits(const Node& map, TokenLimits& limits) {
  const auto into = [](std::optional<std::int64_t>& limit) {
    return [&limit](const Node& n) {
      limit = is_off(n) ? std::nullopt : std::optional(read_integer(n, 1, 100'000'000));
    };
  };
  read_fields(map, {{"default", into(limits.initial)},
                    {"raise_to", into(limits.raise_to)},
                    {"ceiling", into(limits.ceiling)}});
  limits.initial_is_set |= map.find("default") != nullptr;
}

void read_breaker(const Node& map, Breaker& breaker) {
  if (map.kind == Node::Kind::scalar && is_off(map)) {
    breaker.failures = 0;
    return;
  }
  read_fields(map,
              {{"failures",
                [&](const Node& n) { breaker.failures = static_cast<int>(read_integer(n, 0, 1'000'000)); }},
               {"cooldown", [&](const Node& n) { breaker.cooldown = read_duration(n); }}});
}

bool leaves_output(FailureKind kind) {
  using enum FailureKind;
  return kind == loop || kind == filtered || kind == refusal ||
         (class_of(kind) == FailureClass::schema && kind != schema_rejected);
}

void read_reactions(const Node& map, Policy& policy) {
  Fields fields;
  for (std::size_t index = 0; index < failure_kind_count; ++index) {
    const auto kind = static_cast<FailureKind>(index);
    if (kind == FailureKind::skipped) continue;
    fields.push_back({name_of(kind), [&policy, index, kind](const Node& n) {
                        policy.on_failure[index] = static_cast<Reaction>(read_choice(n, reaction_names));
                        if (policy.on_failure[index] == Reaction::deliver && !leaves_output(kind)) {
                          refuse(n, "this failure leaves no output to deliver; use retry, next or fail");
                        }
                      }});
  }
  read_fields(map, fields);
}

std::string read_schema_profile(const Node& node) {
  const Names profiles{"gemini", "gemini-openapi", "openai-strict", "anthropic", "generic", "prompt"};
  return std::string(profiles[read_choice(node, profiles)]);
}

void read_target_name(const Node& node, const Settings& settings, Target& target) {
  const std::string_view text = read_text(node);
  const std::size_t slash = text.find('/');
  if (slash == std::string_view::npos || trim(text.substr(slash + 1)).empty()) {
    refuse(node,
           fmt::format("\"{}\" is not a target; write provider/model, or provider/* for the model asked for",
                       shown_key(node.written)));
  }
  Names names;
  for (const Provider& provider : settings.providers) names.push_back(provider.name);
  const std::string_view name = trim(text.substr(0, slash));
  target.provider = static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
  if (target.provider == names.size()) {
    refuse(node, fmt::format("unknown provider \"{}\"; {}", shown_key(name), suggestion(name, names)));
  }
  target.model = trim(text.substr(slash + 1));
  if (contains(target.model, ", ") || contains(target.model, " - ")) {
    refuse(node, "names several targets; put them in [brackets], or each on a line of its own after a dash");
  }
}

Target read_target(const Node& node, const Settings& settings, const Policy& inherited, bool in_group) {
  Target target{.policy = inherited};
  if (node.kind != Node::Kind::map) {
    read_target_name(node, settings, target);
    return target;
  }
  Fields fields = policy_fields(target.policy);
  fields.push_back({"target", [&](const Node& n) { read_target_name(n, settings, target); }});
  fields.push_back({"weight", [&](const Node& n) {
                      if (!in_group) refuse(n, "a weight belongs to a member of a `group`");
                      target.weight = read_number(n, 0.001, 1'000'000);
                    }});
  if (!in_group) fields.push_back({"group", {}});  // never here, but worth suggesting
  read_fields(node, fields);
  if (target.model.empty()) refuse(node, "needs `target: provider/model`");
  return target;
}

TargetGroup read_group(const Node& node, const Settings& settings, Policy policy) {
  if (node.find("group") == nullptr) return {read_target(node, settings, policy, false)};
  TargetGroup group;
  Fields fields = policy_fields(policy);
  fields.push_back({"group", [&](const Node& n) {
                      for (const Node& item : items_of(n))
                        group.push_back(read_target(item, settings, policy, true));
                      if (group.empty()) refuse(n, "needs at least one target");
                    }});
  read_fields(node, fields);
  return group;
}

Route read_route(const Node& node, const Settings& settings) {
  Route route{.name = node.key, .policy = settings.defaults};
  if (route.name.empty()) refuse(node, "a route needs a name");
  const auto read_chain = [&](const Node& chain) {
    for (const Node& item : items_of(chain)) route.chain.push_back(read_group(item, settings, route.policy));
  };
  if (node.kind == Node::Kind::map) {
    Fields fields = policy_fields(route.policy);
    fields.push_back({"chain", read_chain});
    fields.push_back({"split", [&](const Node& n) { route.split = read_split(n); }});
    read_fields(node, fields);
  } else {
    read_chain(node);
  }
  if (route.chain.empty()) refuse(node, "needs a `chain` with at least one target");
  return route;
}

}  // namespace

Fields policy_fields(Policy& policy) {
  return {
      {"attempts",
       [&](const Node& n) {
         policy.attempts = static_cast<int>(read_integer(n, 1, 100));
         policy.attempts_is_set = true;
       }},
      {"timeouts", [&](const Node& n) { read_timeouts(n, policy.timeouts); }},
      {"backoff", [&](const Node& n) { policy.backoff = read_duration(n, Duration::zero()); }},
      {"max_output_tokens", [&](const Node& n) { read_token_limits(n, policy.max_output_tokens); }},
      {"nonce", [&](const Node& n) { policy.nonce = static_cast<NoncePlace>(read_choice(n, nonce_names)); }},
      {"validate", [&](const Node& n) { policy.validate = read_bool(n); }},
      {"loop_detection", [&](const Node& n) { policy.loop_detection = read_bool(n); }},
      {"watch",
       [&](const Node& n) {
         policy.watch = static_cast<When>(read_choice(n, when_names));
         policy.watch_is_set = true;
       }},
      {"hold", [&](const Node& n) { policy.hold = static_cast<When>(read_choice(n, when_names)); }},
      {"keep_alive", [&](const Node& n) { policy.keep_alive = read_duration(n); }},
      {"replay", [&](const Node& n) { policy.replay = read_bool(n); }},
      {"hedge_after",
       [&](const Node& n) {
         policy.auto_hedge = equals_ignoring_case(n.text, "auto");
         policy.hedge_after = policy.auto_hedge ? std::nullopt : read_duration_or_off(n, "auto, off");
       }},
      {"queue", [&](const Node& n) { policy.queue = read_duration_or_off(n, "off"); }},
      {"resume", [&](const Node& n) { policy.resume = read_bool(n); }},
      {"params", [&](const Node& n) { read_params(n, policy); }},
      {"extra_body", [&](const Node& n) { read_extra_body(n, policy); }},
      {"builtin_tools",
       [&](const Node& n) {
         policy.builtin_tools = static_cast<BuiltinTools>(read_choice(n, builtin_tools_names));
       }},
      {"schema_profile", [&](const Node& n) { policy.schema_profile = read_schema_profile(n); }},
      {"breaker", [&](const Node& n) { read_breaker(n, policy.breaker); }},
      {"on_failure", [&](const Node& n) { read_reactions(n, policy); }},
  };
}

std::vector<Route> read_routes(const Node& map, const Settings& settings) {
  std::vector<Route> routes;
  for (const Node& member : members_of(map)) routes.push_back(read_route(member, settings));
  return routes;
}

}  // namespace backstop::config
