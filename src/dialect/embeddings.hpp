#pragma once

#include "backstop/dialect/endpoint.hpp"

namespace backstop::dialect {

Result<AuxiliaryCall> write_embedding_call(const Endpoint& endpoint, json::Value request,
                                           const AuxiliaryTarget& target);
Result<std::string> write_embedding_reply(const Endpoint& endpoint, json::Value request,
                                          const AuxiliaryTarget& target, json::Value reply);

}  // namespace backstop::dialect
