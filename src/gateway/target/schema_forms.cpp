#include "gateway/target/schema_forms.hpp"

#include <algorithm>
#include <boost/container_hash/hash.hpp>

#include "backstop/core/hash.hpp"
#include "backstop/core/text.hpp"

namespace backstop::gateway {
namespace {

using schema::Profile;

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

SchemaForms::SchemaForms(const Request& request, const Payload& payload, std::size_t target, bool native)
    : request_(&request), payload_(&payload) {
  const policy::Target& where = request.chain.targets[target];
  const config::Provider& provider = request.setup().settings.providers[where.provider];
  const Profile usual =
      schema::profile_named(config::usual_schema_profile(provider, where.model)).value_or(Profile::generic);
  const std::string& chosen = request.policies[target].schema_profile;
  first_ = chosen.empty() ? usual : schema::profile_named(chosen).value_or(usual);
  first_for_tools_ = first_ == Profile::prompt ? usual : first_;
  native_ = native && first_ == usual;
}

// A schema can be refused for what stands beside it, which says nothing of other callers' requests.
std::size_t SchemaForms::hash_with_context(std::size_t schemas) const {
  boost::hash_combine(schemas, payload_->view.shape);
  boost::hash_combine(schemas, request_->caller_hash());
  return schemas;
}

std::size_t SchemaForms::response_hash() const {
  const dialect::SchemaView& response = payload_->view.response;
  return hash_with_context(hash_of(response.schema.raw()) + (response.strict ? 1 : 0));
}

std::size_t SchemaForms::tools_hash() const {
  std::size_t hash = 1;
  for (const dialect::ToolView& tool : payload_->view.tools) {
    boost::hash_combine(hash, hash_of(tool.parameters.schema.raw()));
    boost::hash_combine(hash, tool.parameters.strict);
  }
  return hash_with_context(hash);
}

void SchemaForms::recall(state::TargetFacts& facts, Time now) {
  if (facts.schema_forms.empty()) return;
  if (const Profile* form = facts.schema_forms.find(response_hash(), now)) response_ = *form;
  if (const Profile* form = facts.schema_forms.find(tools_hash(), now)) tools_ = *form;
}

void SchemaForms::remember(state::TargetFacts& facts, Time until) const {
  if (!lowered_) return;
  if (response_) facts.schema_forms.set(response_hash(), *response_, until);
  if (tools_) facts.schema_forms.set(tools_hash(), *tools_, until);
}

Profile SchemaForms::response_profile(const dialect::Quirks& quirks) const {
  if (quirks.no_response_schema || (quirks.no_schema_with_tools && !payload_->view.tools.empty()))
    return Profile::prompt;
  const Profile profile = response_.value_or(first_);
  if (profile != Profile::anthropic || payload_->response_schema() == nullptr) return profile;
  // Anthropic has no way to take a response schema as a mere hint.
  const schema::Cleaned& form = response_in(profile);
  return form.strict || form.unchanged ? profile : Profile::prompt;
}

const schema::Cleaned& SchemaForms::response_in(Profile profile) const {
  return payload_->response_schema()->cleaned({.profile = profile,
                                               .own_provider = native_ && !response_ && profile == first_,
                                               .strict = payload_->view.response.strict});
}

const schema::Cleaned* SchemaForms::response(const dialect::Quirks& quirks) const {
  return payload_->response_schema() != nullptr ? &response_in(response_profile(quirks)) : nullptr;
}

const schema::Cleaned* SchemaForms::tool(std::size_t index) const {
  if (payload_->tool_schema(index) == nullptr) return nullptr;
  return &payload_->tool_schema(index)->cleaned({.profile = tool_profile(),
                                                 .own_provider = native_ && !tools_,
                                                 .strict = payload_->view.tools[index].parameters.strict});
}

bool SchemaForms::any_sent(const dialect::Quirks& quirks) const {
  return !payload_->view.tools.empty() ||
         (payload_->response_schema() != nullptr && response_profile(quirks) != Profile::prompt);
}

bool SchemaForms::lower(std::string_view complaint, const dialect::Quirks& quirks) {
  const std::string text = to_lower(complaint);
  const bool about_response =
      contains(text, "response") || contains(text, "format.schema") || contains(text, "text.format");
  const bool about_tools = contains(text, "function") || contains(text, "tool");
  const bool response_moved =
      (about_response || !about_tools || payload_->view.tools.empty()) && lower_response(quirks);
  const bool tools_moved = (about_tools || !about_response || !response_moved) && lower_tools();
  lowered_ = lowered_ || response_moved || tools_moved;
  return response_moved || tools_moved;
}

// After the caller's own bytes comes the same profile, cleaned in full.
std::optional<Profile> SchemaForms::form_after(Profile rejected, bool was_first, schema::Use use) const {
  return native_ && was_first && rejected != Profile::prompt ? rejected : schema::plainer_than(rejected, use);
}

bool SchemaForms::lower_response(const dialect::Quirks& quirks) {
  if (payload_->response_schema() == nullptr) return false;
  const Form rejected{response_profile(quirks), response(quirks)};
  while (const auto next = form_after(response_profile(quirks), !response_, schema::Use::response)) {
    response_ = next;
    if (differ(rejected, {response_profile(quirks), response(quirks)})) return true;
  }
  return false;
}

bool SchemaForms::lower_tools() {
  std::vector<Form> rejected;
  rejected.reserve(payload_->view.tools.size());
  for (std::size_t i = 0; i < payload_->view.tools.size(); ++i) rejected.push_back({tool_profile(), tool(i)});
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
