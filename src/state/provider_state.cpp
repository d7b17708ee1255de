#include "backstop/state/provider_state.hpp"

#include <tuple>

namespace backstop::state {
namespace {

// Callers choose model names and schemas, so both tables are bounded. What is forgotten is learned again.
constexpr std::size_t most_targets = 512;
constexpr std::size_t most_schema_forms = 1024;

}  // namespace

void TargetFacts::remember_form(std::size_t schemas, schema::Profile form) {
  if (schema_forms.size() >= most_schema_forms) schema_forms.erase(schema_forms.begin());
  schema_forms[schemas] = form;
}

ProviderState::ProviderState(const config::Provider& provider)
    : keys(KeyRing(provider.api_keys.size())), provider_(provider) {}

bool ProviderState::describes(const config::Provider& provider) const {
  const auto identity = [](const config::Provider& p) {
    return std::tie(p.name, p.vendor, p.base_url, p.api, p.api_keys);
  };
  return identity(provider) == identity(provider_);
}

std::shared_ptr<TargetState> ProviderState::target(const std::string& model) {
  const auto all = targets_.lock();
  if (const auto found = all->find(model); found != all->end()) return found->second;
  if (all->size() >= most_targets) {
    std::erase_if(all.value,
                  [](const auto& entry) { return entry.second->lock()->circuit.failures_in_a_row() == 0; });
    if (all->size() >= most_targets) all->erase(all->begin());
  }
  auto made =
      std::make_shared<TargetState>(TargetFacts{.quirks = dialect::known_quirks(provider_.vendor, model)});
  return all->emplace(model, std::move(made)).first->second;
}

std::map<std::string, std::shared_ptr<TargetState>> ProviderState::targets() { return targets_.lock().value; }

}  // namespace backstop::state
