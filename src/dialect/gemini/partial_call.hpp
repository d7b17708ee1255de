#pragma once

#include <string>

#include "dialect/common/tree.hpp"

namespace backstop::dialect::gemini {

// Vertex can stream a call's arguments as values at JSON paths, in parts that say whether more will come.
class PartialCall {
 public:
  bool is_open() const { return open_; }
  // Whether `call`, a functionCall, is such a piece and not a whole call.
  bool takes(json::Value call) const {
    return open_ || call["willContinue"].is_true() || call["partialArgs"];
  }
  void add(json::Value call);
  std::string arguments() const { return arguments_.is_unset() ? "{}" : arguments_.text(); }

 private:
  Tree arguments_;
  bool open_ = false;
};

}  // namespace backstop::dialect::gemini
