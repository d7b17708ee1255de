#pragma once

#include "backstop/config/load.hpp"
#include "provider/oauth.hpp"

namespace backstop::provider {

// From the credentials file, or else the metadata server. Sends nothing.
Result<Credentials> find_google_credentials(const config::Provider& settings,
                                            const config::Environment& environment);

}  // namespace backstop::provider
