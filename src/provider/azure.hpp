#pragma once

#include "backstop/config/load.hpp"
#include "provider/token_keeper.hpp"

namespace backstop::provider {

// Microsoft Entra ID's client-credentials grant.
Result<TokenSource> entra_client_source(const config::Provider& settings,
                                        const config::Environment& environment);

// The identity of a virtual machine, App Service or Container Apps.
Result<TokenSource> managed_identity_source(const config::Provider& settings,
                                            const config::Environment& environment);

}  // namespace backstop::provider
