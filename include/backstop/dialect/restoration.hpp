#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "backstop/dialect/reply.hpp"
#include "backstop/dialect/request.hpp"

namespace backstop::dialect {

// What makes a reply answer the caller's request, where the target was sent a different one: tools and
// parameters get the caller's names back, text ends at a stop sequence that the target does not take, and
// a caller who forbade parallel calls gets only the first. It is applied before validation, and points into
// the request.
class Restoration {
 public:
  Restoration() = default;
  Restoration(const RequestView& request, const Changes& changes, Id target);

  bool empty() const { return tools_.empty() && parameters_.empty() && stops_.empty() && !one_call_; }
  // Each says whether it changed anything. A call must be whole.
  bool apply(Reply& reply) const;
  bool restore_call(Part& call) const;

  std::string_view callers_name(std::string_view tool) const;
  const std::vector<std::string>& stops() const { return stops_; }

 private:
  bool cut_at_stop(Choice& choice) const;

  // From the name that was sent to the caller's.
  std::unordered_map<std::string, std::string_view> tools_;
  std::unordered_map<std::string, std::string_view> parameters_;
  std::vector<std::string> stops_;
  bool one_call_ = false;
};

}  // namespace backstop::dialect
