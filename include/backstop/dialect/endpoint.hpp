#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "backstop/core/buffer.hpp"
#include "backstop/core/json.hpp"
#include "backstop/core/result.hpp"
#include "backstop/dialect/quirks.hpp"
#include "backstop/dialect/reply.hpp"

namespace backstop::dialect {

enum class Operation { generate, count_tokens, embed, list_models, pass_through };

// What a caller's method and path ask for.
struct Endpoint {
  Id dialect = Id::openai_chat;
  Operation operation = Operation::generate;
  std::string model;    // where the path names it, decoded; for list_models, the one model asked about
  bool stream = false;  // Gemini's stream verb
  bool stream_as_array = false;  // without alt=sse
  std::string verb;              // Gemini: what follows the colon
  std::string version;           // Gemini: v1, v1beta, v1beta1...
  bool vertex = false;           // the path has a Vertex form
  std::string rest;              // pass_through: the path after the version, with its leading slash
};

// Callers share paths such as /v1/models and /v1/files, so the headers say whose they are.
enum class Sdk { unknown, anthropic, google };

// Nothing if the path belongs to no dialect. `target` includes the query.
std::optional<Endpoint> endpoint_for(std::string_view method, std::string_view target, Sdk sdk);

// The model list in the caller's dialect, or the one entry that `endpoint.model` names.
std::string write_models(const Endpoint& endpoint, std::span<const std::string> models);

// An embedding or token count, as a provider gets it.
struct AuxiliaryCall {
  std::string body;
  std::string verb;  // Gemini and Vertex
  Loan loan;         // of `body`, from the caller's request
};
struct AuxiliaryTarget {
  Id dialect = Id::openai_chat;
  bool vertex = false;
  std::string_view model;
  Quirks quirks;
};
// An error says why this target cannot honour the request.
Result<AuxiliaryCall> write_auxiliary_call(const Endpoint& endpoint, json::Value request,
                                           const AuxiliaryTarget& target);
// The body for the caller. An error says that the provider's 200 was no such reply.
Result<std::string> write_auxiliary_reply(const Endpoint& endpoint, json::Value request,
                                          const AuxiliaryTarget& target, json::Value reply);

}  // namespace backstop::dialect
