#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "backstop/core/result.hpp"

// Digests and signatures are raw bytes.
namespace backstop::provider {

std::string sha256(std::string_view bytes);
std::string hmac_sha256(std::string_view key, std::string_view bytes);

using Rs256Signer = std::function<std::string(std::string_view bytes)>;
Result<Rs256Signer> make_rs256_signer(std::string_view private_key_pem);

bool holds_certificate(std::string_view pem);

}  // namespace backstop::provider
