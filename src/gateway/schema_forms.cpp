#include "gateway/schema_forms.hpp"

#include <algorithm>

#include "backstop/core/text.hpp"

namespace backstop::gateway {
namespace {

using schema::Profile;

Profile usual_profile(const config::Provider& provider) {
  using config::ProviderType;
  if (provider.type == ProviderType::gemini || provider.type == ProviderType::vertex) return Profile::gemini;
  if (provider.type == ProviderType::anthropic || provider.type == ProviderType::bedrock)
    return Profile::anthropic;
  // These compile a schema to a grammar, and have no use for OpenAI's restrictions.
  static constexpr std::array<std::string_view, 4> plain{"vllm", "llamacpp", "ollama", "deepseek"};
  return std::ranges::count(plain, provider.vendor) > 0 ? Profile::generic : Profile::openai_strict;
}

struct Form {
  Profile profile;
  const schema::Cleaned* cleaned;
};

// Whether the provider would see a difference; if not, sending `b` after `a` was rejected is a waste.
bool differ(Form a, Form b) {
  if (a.cleaned == nullptr) return false;
  const bool moves =
      a.profile != b.profile && (b.profile == Profile::prompt || b.profile == Profile::gemini_openapi);
  return moves || a.cleaned->text != b.cleaned->text || a.cleaned->strict != b.cleaned->strict;
}

}  // namespace

SchemaForms::SchemaForms(const Job& job, std::size_t stop, bool native) : job_(job), native_(native) {
  const Profile usual = usual_profile(job.setup().settings.providers[job.chain.stops[stop].provider]);
  const std::string& chosen = job.policies[stop].schema_profile;
  first_ = chosen.empty() ? usual : schema::profile_named(chosen).value_or(usual);
  first_for_tools_ = first_ == Profile::prompt ? usual : first_;
  native_ = native && first_ == usual;
}

std::size_t SchemaForms::response_hash() const {
  return std::hash<std::string_view>()(job_.request.response.schema.raw()) +
         (job_.request.response.strict ? 1 : 0);
}

std::size_t SchemaForms::tools_hash() const {
  std::size_t hash = 1;
  for (const dialect::ToolView& view : job_.request.tools) {
    hash = hash * 31 + std::hash<std::string_view>()(view.parameters.schema.raw()) +
           (view.parameters.strict ? 1 : 0);
  }
  return hash;
}

void SchemaForms::recall(const state::TargetFacts& facts) {
  if (facts.schema_forms.empty()) return;
  const auto form_for = [&](std::size_t hash) {
    const auto found = facts.schema_forms.find(hash);
    return found == facts.schema_forms.end() ? std::nullopt : std::optional(found->second);
  };
  response_ = form_for(response_hash());
  tools_ = form_for(tools_hash());
}

void SchemaForms::remember(state::TargetState& target) const {
  if (!stepped_) return;
  if (response_) target.lock()->remember_form(response_hash(), *response_);
  if (tools_) target.lock()->remember_form(tools_hash(), *tools_);
}

Profile SchemaForms::response_profile(const dialect::Quirks& quirks) const {
  if (quirks.no_response_schema || (quirks.no_schema_with_tools && !job_.request.tools.empty()))
    return Profile::prompt;
  const Profile profile = response_.value_or(first_);
  if (profile != Profile::anthropic || !job_.response_schema) return profile;
  // Anthropic has no way to take a response schema as a mere hint.
  const schema::Cleaned& form = response_in(profile);
  return form.strict || form.unchanged ? profile : Profile::prompt;
}

const schema::Cleaned& SchemaForms::response_in(Profile profile) const {
  return job_.response_schema->cleaned(
      {profile, native_ && !response_ && profile == first_, job_.request.response.strict});
}

const schema::Cleaned* SchemaForms::response(const dialect::Quirks& quirks) const {
  return job_.response_schema ? &response_in(response_profile(quirks)) : nullptr;
}

const schema::Cleaned* SchemaForms::tool(std::size_t index) const {
  if (!job_.tool_schemas[index]) return nullptr;
  return &job_.tool_schemas[index]->cleaned(
      {tool_profile(), native_ && !tools_, job_.request.tools[index].parameters.strict});
}

bool SchemaForms::any_sent(const dialect::Quirks& quirks) const {
  return !job_.request.tools.empty() || (job_.response_schema && response_profile(quirks) != Profile::prompt);
}

bool SchemaForms::step_down(std::string_view complaint, const dialect::Quirks& quirks) {
  const std::string text = to_lower(complaint);
  const bool about_response =
      contains(text, "response") || contains(text, "format.schema") || contains(text, "text.format");
  const bool about_tools = contains(text, "function") || contains(text, "tool");
  const bool response_moved =
      (about_response || !about_tools || job_.request.tools.empty()) && step_response_down(quirks);
  const bool tools_moved = (about_tools || !about_response || !response_moved) && step_tools_down();
  stepped_ = stepped_ || response_moved || tools_moved;
  return response_moved || tools_moved;
}

// After the caller's own bytes comes the same profile, cleaned in full.
std::optional<Profile> SchemaForms::form_after(Profile rejected, bool was_first, schema::Use use) const {
  return native_ && was_first && rejected != Profile::prompt ? rejected : schema::plainer_than(rejected, use);
}

bool SchemaForms::step_response_down(const dialect::Quirks& quirks) {
  if (!job_.response_schema) return false;
  const Form rejected{response_profile(quirks), response(quirks)};
  while (const auto next = form_after(response_profile(quirks), !response_, schema::Use::response)) {
    response_ = next;
    if (differ(rejected, {response_profile(quirks), response(quirks)})) return true;
  }
  return false;
}

bool SchemaForms::step_tools_down() {
  std::vector<Form> rejected;
  rejected.reserve(job_.tool_schemas.size());
  for (std::size_t i = 0; i < job_.tool_schemas.size(); ++i) rejected.push_back({tool_profile(), tool(i)});
  if (rejected.empty()) return false;
  while (const auto next = form_after(tool_profile(), !tools_, schema::Use::tool)) {
    tools_ = next;
    for (std::size_t i = 0; i < rejected.size(); ++i) {
      if (differ(rejected[i], {*next, tool(i)})) return true;
    }
  }
  return false;
}

}  // namespace backstop::gateway
