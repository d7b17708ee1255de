#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backstop/dialect/conversation.hpp"

// Which settings an attempt carries: the caller's, with the policy's `params`, less what the model refuses.
namespace backstop::dialect {

// The values that `params` puts in place of the caller's.
class ParamChoices {
 public:
  explicit ParamChoices(const Params* params);

  // Whether `params` decides this setting, be it by dropping it.
  bool overrides(Param param, bool caller_gave) const;
  // The result lasts as long as this object.
  json::Value choose(Param param, json::Value callers) const;
  void apply(Sampling& sampling, Reasoning& reasoning) const;

 private:
  json::Value value_of(Param param) const { return values_.root().at(static_cast<std::size_t>(param)); }

  const Params* params_;
  json::Document values_;
};

inline bool is_given(const Reasoning& reasoning) {
  return reasoning.effort != Effort::unset || reasoning.automatic;
}

// Takes out of `stops` those that the target refuses, and gives them.
std::vector<std::string> take_refused_stops(std::vector<std::string_view>& stops, const Quirks& quirks,
                                            Id target);
// The stop sequences in force that `target` is not sent.
std::vector<std::string> unsent_stops(const RequestView& request, const Changes& changes, Id target);

// Calls `visit` with each member of a request, in any dialect, that holds a setting.
void for_each_setting(json::Value body, const std::function<void(Setting, json::Value)>& visit);

// The settings of a request that stays in its dialect which do not go as the caller wrote them.
Settings settings_to_rewrite(const RequestView& request, const Changes& changes);
// Rewrites them in `body`, which is that request.
void rewrite_settings(std::string& body, Settings settings, const RequestView& request,
                      const Changes& changes);

}  // namespace backstop::dialect
