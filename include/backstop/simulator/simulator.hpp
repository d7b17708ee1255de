#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "backstop/core/result.hpp"
#include "backstop/net/server.hpp"

namespace backstop::simulator {

// A provider in the OpenAI chat and Gemini dialects that fails as it is told to (docs/simulator.md). It
// shares no code with the proxy's dialects and schema cleaner, so that it is a check on them. It serves one
// loop.
class Simulator final : public net::Service {
 public:
  Simulator();
  ~Simulator() override;

  // Takes what POST /simulator/script takes, and says what is wrong with it.
  std::optional<Error> script(std::string_view text);

  void serve(net::Exchange& exchange) override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace backstop::simulator
