#include "dialect/common/settings.hpp"

#include "backstop/dialect/dialect.hpp"
#include "dialect/common/reading.hpp"

namespace backstop::dialect {

std::vector<std::string> unsent_stops(const RequestView& request, const Changes& changes, Id target) {
  if (!request.has_stop || !needs_translation(request, target, changes.quirks) || !changes.quirks.no_stop)
    return {};
  const std::vector<std::string_view> stops = strings_of(request.stop);
  return {stops.begin(), stops.end()};
}

}  // namespace backstop::dialect
