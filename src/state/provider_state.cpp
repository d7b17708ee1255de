#include "backstop/state/provider_state.hpp"

#include <tuple>

namespace backstop::state {

bool ProviderState::describes(const config::Provider& provider) const {
  const auto identity = [](const config::Provider& p) {
    return std::tie(p.name, p.vendor, p.base_url, p.api);
  };
  return identity(provider) == identity(provider_);
}

std::shared_ptr<TargetState> ProviderState::target(const std::string& model) {
  const auto all = targets_.lock();
  if (const auto found = all->find(model); found != all->end()) return found->second;
  // Callers choose model names. Those that never answered or failed, such as typos, are forgotten first.
  constexpr std::size_t most_targets = 512;
  if (all->size() >= most_targets) {
    std::erase_if(all.value, [](const auto& entry) {
      const auto facts = entry.second->facts.lock();
      return facts->circuits.worst().failures_in_a_row() == 0 && facts->silences.all().empty();
    });
    if (all->size() >= most_targets) all->erase(all->begin());
  }
  auto made = std::make_shared<TargetState>(dialect::known_quirks(provider_.vendor, model));
  return all->emplace(model, std::move(made)).first->second;
}

std::map<std::string, std::shared_ptr<TargetState>> ProviderState::targets() { return targets_.lock().value; }

}  // namespace backstop::state
