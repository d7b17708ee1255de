#pragma once

#include "gateway/delivery/caller_stream.hpp"
#include "gateway/request/payload.hpp"

// A resumed Responses stream has to keep its id, under which the provider has stored only the text before the
// break. A later turn that named that id would silently build on half an answer.
namespace backstop::gateway {

void remember_resumed(const Request& request, const Payload& payload, const CallerStream& stream);
std::optional<Rejection> refuse_if_after_resumed(const Request& request, const Payload& payload);

}  // namespace backstop::gateway
