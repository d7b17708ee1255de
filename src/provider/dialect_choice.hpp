#pragma once

#include <string_view>

#include "backstop/config/provider.hpp"
#include "backstop/dialect/endpoint.hpp"

namespace backstop::provider {

// The dialect in which to call `model` at this provider, for a caller of `endpoint`.
dialect::Id choose_dialect(const config::Provider& provider, const dialect::Endpoint& endpoint,
                           std::string_view model, bool has_tools);

}  // namespace backstop::provider
