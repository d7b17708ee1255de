#include "gateway/request/resumed_responses.hpp"

namespace backstop::gateway {

void remember_resumed(const Request& request, const Payload& payload, const CallerStream& stream) {
  if (payload.view.dialect != dialect::Id::openai_responses) return;
  constexpr auto providers_keep_responses = std::chrono::days(30);
  request.setup().resumed_responses->lock()->set(std::hash<std::string_view>()(stream.id()), {},
                                                 request.start + providers_keep_responses);
}

std::optional<Rejection> refuse_if_after_resumed(const Request& request, const Payload& payload) {
  if (payload.view.dialect != dialect::Id::openai_responses) return std::nullopt;
  const std::string_view id = payload.view.body["previous_response_id"].str();
  if (id.empty()) return std::nullopt;
  const std::size_t key = std::hash<std::string_view>()(id);
  if (request.setup().resumed_responses->lock()->find(key, request.start) == nullptr) return std::nullopt;
  // The code is OpenAI's own for a response that it does not have.
  return Rejection{.code = "previous_response_not_found",
                   .message =
                       "'previous_response_id' names a response whose stream broke and was resumed, so "
                       "the provider has only its beginning. Send the conversation as 'input'.",
                   .param = "previous_response_id"};
}

}  // namespace backstop::gateway
