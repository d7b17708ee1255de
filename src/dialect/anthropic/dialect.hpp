#pragma once

#include "backstop/dialect/dialect.hpp"

namespace backstop::dialect::anthropic {

inline constexpr std::string_view vertex_version = "vertex-2023-10-16";

// Anthropic's Messages API.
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

}  // namespace backstop::dialect::anthropic
