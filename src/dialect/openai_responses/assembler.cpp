#include "backstop/core/json_splice.hpp"
#include "dialect/common/words.hpp"
#include "dialect/openai_responses/dialect.hpp"

namespace backstop::dialect::openai_responses {
namespace {

// The last event holds the whole response, though some servers leave out some or all of its output.
class ResponseAssembler final : public Assembler {
 public:
  void add(const Frame& frame, json::Value data) override {
    const std::string_view type = first_known(data["type"].str(), frame.name);
    const json::Value response = data["response"];
    if (type == "response.output_item.done" && data["item"]) {
      items_.append(items_.empty() ? "" : ",").append(data["item"].raw());
      ++item_count_;
    } else if (ends_stream(type) && response.is_object()) {
      json::Splice splice;
      if (response["output"].size() < item_count_ || !response["output"])
        splice.set(response, "output", concat({"[", items_, "]"}));
      body_ = splice.apply(response);
    }
  }

  std::string body() override { return body_; }

 private:
  std::string items_;
  std::size_t item_count_ = 0;
  std::string body_ = "{}";
};

}  // namespace

std::unique_ptr<Assembler> Dialect::make_assembler() const { return std::make_unique<ResponseAssembler>(); }

}  // namespace backstop::dialect::openai_responses
