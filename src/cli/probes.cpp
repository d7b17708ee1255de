#include "cli/probes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backstop/core/json.hpp"
#include "backstop/core/text.hpp"

namespace backstop::cli {
namespace {

constexpr std::string_view probe_schema =
    R"({"type":"object","properties":{"ok":{"type":"boolean"}},"required":["ok"],"additionalProperties":false})";

// Long enough for a local model to load.
constexpr Duration longest_probe = std::chrono::minutes(2);

std::string probe_route_name(std::size_t index) { return fmt::format("probe-{}", index); }

bool embeds(const Probe& probe) { return contains(probe.target.model, "embed"); }

template <class Value>
bool same_contents(const std::shared_ptr<const Value>& a, const std::shared_ptr<const Value>& b) {
  return a && b ? *a == *b : a == b;
}

bool sends_the_same(const config::Policy& a, const config::Policy& b) {
  return same_contents(a.params, b.params) && same_contents(a.extra_body, b.extra_body) &&
         a.schema_profile == b.schema_profile;
}

class ProbePlanner {
 public:
  explicit ProbePlanner(const config::Settings& settings) : settings_(settings) {}

  void add_route(const config::Route& route, std::string_view asked_for) {
    for (const config::TargetGroup& group : route.chain) {
      for (config::Target target : group) {
        replace_all(target.model, "*", asked_for);
        add_target(target, route.name);
      }
    }
  }

  // False if `name` is not provider/model.
  bool add_direct(std::string_view name) {
    const std::size_t slash = name.find('/');
    const auto provider =
        std::ranges::find(settings_.providers, name.substr(0, slash), &config::Provider::name);
    if (slash == std::string_view::npos || provider == settings_.providers.end()) return false;
    add_target({.provider = static_cast<std::size_t>(provider - settings_.providers.begin()),
                .model = std::string(name.substr(slash + 1)),
                .policy = settings_.defaults},
               "-");
    return true;
  }

  std::vector<Probe> take() { return std::move(probes_); }

 private:
  void add_target(const config::Target& target, const std::string& route) {
    const config::Provider& provider = settings_.providers[target.provider];
    Probe probe{.name = provider.name + '/' + target.model, .routes = {route}, .target = target};
    for (Probe& earlier : probes_) {
      if (earlier.name != probe.name || !sends_the_same(earlier.target.policy, target.policy)) continue;
      if (std::ranges::count(earlier.routes, route) == 0) earlier.routes.push_back(route);
      return;
    }
    if (provider.passthrough_key) {
      probe.note = "it uses the caller's key";
    } else if (contains(target.model, "*")) {
      probe.note = "the caller names the model; give one with --model";
    }
    if (!probe.note.empty()) probe.status = ProbeStatus::skipped;
    probes_.push_back(std::move(probe));
  }

  const config::Settings& settings_;
  std::vector<Probe> probes_;
};

// No retry or wait may hide a fault. Corrections of a request still happen, as they would for a caller.
config::Policy single_try(config::Policy policy) {
  policy.attempts = 1;
  policy.attempts_is_set = true;
  policy.auto_hedge = false;
  policy.hedge_after.reset();
  policy.queue.reset();
  policy.validate = true;
  policy.on_failure = {};
  policy.timeouts.total = std::min(policy.timeouts.total, longest_probe);
  policy.timeouts.total_is_set = true;
  return policy;
}

// The kind of failure, then the provider's status and words.
std::string words_of_failure(json::Value error) {
  const json::Value last = error["attempts"].back();
  if (last["detail"].str().empty()) return std::string(error["message"].str());
  const std::string status = last["status"] ? fmt::format(" (HTTP {})", last["status"].raw()) : "";
  return fmt::format("{}{}: {}", last["kind"].str(), status, last["detail"].str());
}

// A provider's words must not move the terminal's cursor.
std::string on_one_line(std::string text) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    const bool wide_control = byte == 0xC2 && static_cast<unsigned char>(text[at + 1]) < 0xA0;
    if (byte < ' ' || byte == 0x7F || wide_control) text.replace(at, wide_control ? 2 : 1, " ");
  }
  return text;
}

std::string_view word_for_status(ProbeStatus status) {
  if (status == ProbeStatus::ok) return "ok";
  return status == ProbeStatus::failed ? "FAILED" : "skipped";
}

}  // namespace

Result<std::vector<Probe>> plan_probes(const config::Settings& settings,
                                       const std::vector<std::string>& models) {
  ProbePlanner planner(settings);
  std::vector<std::string> unrouted = models;
  for (const config::Route& route : settings.routes) {
    const auto taken = [&](const std::string& model) { return matches_glob(route.name, model); };
    if (std::ranges::none_of(models, taken)) planner.add_route(route, route.name);
    for (const std::string& model : models) {
      if (taken(model)) planner.add_route(route, model);
    }
    std::erase_if(unrouted, taken);
  }
  for (const std::string& model : unrouted) {
    if (!planner.add_direct(model))
      return Error{fmt::format("--model {}: no route takes it; write provider/model", model)};
  }
  return planner.take();
}

std::vector<config::Route> probe_routes(const std::vector<Probe>& probes) {
  std::vector<config::Route> routes;
  for (std::size_t index = 0; index < probes.size(); ++index) {
    config::Target target = probes[index].target;
    target.policy = single_try(target.policy);
    routes.push_back({.name = probe_route_name(index), .chain = {{target}}, .policy = target.policy});
  }
  return routes;
}

net::Outgoing probe_request(const Probe& probe, std::size_t index) {
  const std::string route = probe_route_name(index);
  if (embeds(probe))
    return {.target = "/v1/embeddings", .body = fmt::format(R"({{"model":"{}","input":"ok"}})", route)};
  return {
      .target = "/v1/chat/completions",
      .body = fmt::format(
          R"({{"model":"{0}","messages":[{{"role":"user","content":"Call the tool report, with ok set to true."}}],)"
          R"("tools":[{{"type":"function","function":{{"name":"report","description":"Reports the result of a check.","parameters":{1}}}}}],)"
          R"("response_format":{{"type":"json_schema","json_schema":{{"name":"check","strict":true,"schema":{1}}}}}}})",
          route, probe_schema)};
}

void record_reply(Probe& probe, const Result<net::Response>& reply) {
  probe.status = ProbeStatus::failed;
  json::Document document;
  if (!reply || !document.parse(reply->body)) {
    probe.note = reply ? fmt::format("HTTP {}, and not JSON", reply->status) : reply.error().message;
    return;
  }
  if (reply->status != 200) {
    probe.note = words_of_failure(document.root()["error"]);
    return;
  }
  const json::Value choice = document.root()["choices"].at(0);
  if (choice["message"]["refusal"] || choice["finish_reason"].str() == "content_filter") {
    probe.note = fmt::format("refusal: {}", choice["message"]["refusal"].str());
    return;
  }
  probe.status = ProbeStatus::ok;
  if (embeds(probe)) {
    probe.note = "gave an embedding";
  } else {
    probe.note = choice["message"]["tool_calls"].size() > 0 ? "called the tool"
                                                            : "kept to the schema, but did not call the tool";
  }
}

std::string probe_table(const std::vector<Probe>& probes) {
  const auto routes_of = [](const Probe& probe) { return fmt::to_string(fmt::join(probe.routes, ", ")); };
  std::size_t name_width = std::string_view("Target").size();
  std::size_t routes_width = std::string_view("Routes").size();
  for (const Probe& probe : probes) {
    name_width = std::max(name_width, probe.name.size());
    routes_width = std::max(routes_width, routes_of(probe).size());
  }
  constexpr std::string_view row = "{:<{}}  {:<{}}  {:<7}  {:>8}  {}\n";
  std::string table =
      fmt::format(row, "Target", name_width, "Routes", routes_width, "Result", "Time", "Notes");
  for (const Probe& probe : probes) {
    const std::string time =
        probe.status == ProbeStatus::skipped ? "-" : fmt::format("{:.0f} ms", to_milliseconds(probe.took));
    table += fmt::format(row, probe.name, name_width, routes_of(probe), routes_width,
                         word_for_status(probe.status), time, on_one_line(probe.note));
  }
  return table;
}

}  // namespace backstop::cli
