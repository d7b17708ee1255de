#pragma once

#include "backstop/dialect/dialect.hpp"

namespace backstop::dialect::openai_responses {

inline constexpr std::int64_t least_limit = 16;  // of max_output_tokens

inline bool ends_stream(std::string_view event) {
  return event == "response.completed" || event == "response.incomplete" || event == "response.done";
}

// OpenAI's Responses API.
class Dialect final : public CallerDialect {
 public:
  Result<RequestView> view_request(json::Value body) const override;
  void splice_request(const RequestView& request, const Changes& changes, std::string& out,
                      Loan* loan) const override;
  Result<Conversation> read_conversation(const RequestView& request) const override;
  Reasoning read_reasoning(json::Value body) const override;
  Result<std::string> write_conversation(const Conversation& conversation,
                                         const Changes& changes) const override;
  std::unique_ptr<Decoder> make_decoder() const override;
  std::unique_ptr<Assembler> make_assembler() const override;
  std::string write_reply(const Reply& reply, const RequestView& request) const override;
  std::unique_ptr<StreamWriter> make_stream_writer(const RequestView& request) const override;
  std::string write_error(const ErrorReply& error) const override;
};

}  // namespace backstop::dialect::openai_responses
