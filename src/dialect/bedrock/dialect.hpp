#pragma once

#include "backstop/dialect/dialect.hpp"

namespace backstop::dialect::bedrock {

// Amazon Bedrock's Converse API.
class Dialect final : public ProviderDialect {
 public:
  Result<std::string> write_conversation(const Conversation& conversation,
                                         const Changes& changes) const override;
  std::unique_ptr<Decoder> make_decoder() const override;
  std::unique_ptr<FrameReader> make_frame_reader() const override;
};

}  // namespace backstop::dialect::bedrock
