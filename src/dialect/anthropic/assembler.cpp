#include <map>

#include "dialect/anthropic/dialect.hpp"
#include "dialect/anthropic/streamed_block.hpp"

namespace backstop::dialect::anthropic {
namespace {

class MessageAssembler final : public Assembler {
 public:
  void add(const Frame& frame, json::Value data) override {
    const std::string_view type = first_known(data["type"].str(), frame.name);
    const std::int64_t index = data["index"].integer().value_or(0);
    if (type == "content_block_delta") {
      if (const auto block = blocks_.find(index); block != blocks_.end()) block->second.add(data["delta"]);
    } else if (type == "content_block_start") {
      const json::Value block = data["content_block"];
      // Some servers give every block one index.
      if (const auto earlier = blocks_.extract(index)) whole_blocks_.push_back(earlier.mapped().text());
      blocks_.emplace(index, StreamedBlock(block));
      if (block["type"].str() == "fallback") message_["model"].overlay(block["to"]["model"]);
      if (Tree* broken_off = message_.find("incomplete_content")) broken_off->assign("[]");
    } else if (type == "content_block_stop" && data["incomplete"].is_true()) {
      if (const auto block = blocks_.extract(index)) {
        message_["incomplete_content"].assign(concat({"[", block.mapped().text_as_incomplete(), "]"}));
      }
    } else if (type == "message_start" && data["message"].is_object()) {
      message_.overlay(data["message"]);
      for (const json::Value block : data["message"]["content"]) whole_blocks_.emplace_back(block.raw());
    } else if (type == "message_delta") {
      for (const json::Value member : data) {
        if (member.key() == "delta" && member.is_object()) message_.overlay(member);
        if (member.key() != "delta" && member.key() != "type") message_[member.key()].overlay(member);
      }
    }
  }

  std::string body() override {
    Tree& content = message_["content"];
    content.assign("[]");
    for (const std::string& block : whole_blocks_) content.add_item().assign(block);
    for (auto& [index, block] : blocks_) content.add_item().assign(block.text());
    return message_.text();
  }

 private:
  Tree message_;
  std::vector<std::string> whole_blocks_;  // a call made from Claude's code comes whole, in message_start
  std::map<std::int64_t, StreamedBlock> blocks_;
};

}  // namespace

std::unique_ptr<Assembler> Dialect::make_assembler() const { return std::make_unique<MessageAssembler>(); }

}  // namespace backstop::dialect::anthropic
