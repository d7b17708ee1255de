#pragma once

#include "backstop/config/load.hpp"
#include "provider/token_keeper.hpp"

namespace backstop::provider {

// Temporary credentials from STS, for the token that EKS mounts in a pod.
Result<TokenSource> aws_web_identity_source(const config::Provider& settings,
                                            const config::Environment& environment);

// Temporary credentials from the agent of ECS, or of EKS Pod Identity.
Result<TokenSource> aws_container_source(const config::Provider& settings,
                                         const config::Environment& environment);

}  // namespace backstop::provider
