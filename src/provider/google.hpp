#pragma once

#include "backstop/config/load.hpp"
#include "provider/oauth.hpp"

namespace backstop::provider {

// Looks where Google's libraries look: the file in the settings, GOOGLE_APPLICATION_CREDENTIALS, gcloud's
// login, and last the metadata server. Sends nothing.
Result<Credentials> find_google_credentials(const config::Provider& settings,
                                            const config::Environment& environment);

}  // namespace backstop::provider
