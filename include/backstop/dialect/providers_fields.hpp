#pragma once

#include <string>
#include <string_view>

namespace backstop::dialect {

// `original` is a provider's reply, and `written` the same reply as Backstop wrote it from the model, in the
// same dialect. Gives the content and finish reason of `written` with all else as the provider had it: ids,
// usage details, sources and fields that the model has no place for.
std::string with_providers_fields(std::string_view written, std::string_view original);

}  // namespace backstop::dialect
