#pragma once

#include <string>

#include "dialect/common/tree.hpp"
#include "dialect/common/words.hpp"
#include "dialect/common/writing.hpp"

namespace backstop::dialect::anthropic {

// A content block, put together from its start and its deltas.
class StreamedBlock {
 public:
  explicit StreamedBlock(json::Value start) : type_(start["type"].str()) {
    block_.assign("{}");
    for (const json::Value member : start) block_[member.key()].assign(member.raw());
  }

  void add(json::Value delta) {
    for (const json::Value member : delta) {
      if (member.key() == "partial_json") {
        input_ += member.str();
      } else if (member.key() == "citation") {
        citations_.append(citations_.empty() ? "" : ",").append(member.raw());
      } else if (member.key() == "signature") {
        block_["signature"].overlay(member);
      } else if (member.key() != "type") {
        block_[member.key()].extend(member);
      }
    }
  }

  std::string text() {
    if (!input_.empty()) {
      std::string input;
      json::Writer out(input);
      write_arguments(out, input_);
      block_["input"].assign(input);
    }
    if (!citations_.empty()) block_["citations"].assign(concat({"[", citations_, "]"}));
    return block_.text();
  }

  // As an item of `incomplete_content`.
  std::string text_as_incomplete() {
    block_["type"].assign(json::quote("incomplete_" + type_));
    block_.erase("signature");
    if (const Tree* id = block_.find("id")) {
      const std::string call_id = id->text();
      block_.erase("id");
      block_.erase("input");
      block_["tool_use_id"].assign(call_id);
      block_["partial_json"].assign(json::quote(std::exchange(input_, {})));
    }
    return text();
  }

 private:
  std::string type_;
  Tree block_;
  std::string input_;
  std::string citations_;
};

}  // namespace backstop::dialect::anthropic
