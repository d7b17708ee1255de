#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "backstop/core/result.hpp"
#include "backstop/dialect/conversation.hpp"
#include "dialect/common/words.hpp"

// Shared by the readers of callers' requests.
namespace backstop::dialect {

// Keeps the first thing that is wrong with a request, so that a reader need not check after every step.
class Faults {
 public:
  void add(std::string message);
  // Each takes a field that may be absent or null.
  void expect(json::Value value, json::Type type);
  json::Value last_message(json::Value messages);

  const std::optional<Error>& first() const { return first_; }

 private:
  std::optional<Error> first_;
};

// Each dialect's view ends here, once it has found what the request asks of reasoning.
Result<RequestView> finish_view(RequestView&& view, const Reasoning& reasoning, const Faults& faults);
bool is_slow_tier(json::Value service_tier);

class ConversationBuilder {
 public:
  // Takes over all that the view knows.
  explicit ConversationBuilder(const RequestView& request);

  Conversation& conversation() { return conversation_; }
  // Where the next blocks of this role go.
  std::vector<Block>& turn(Turn::Role role);
  // The same for a role as OpenAI and Anthropic name it. All system text is gathered ahead of the turns.
  std::vector<Block>& turn(std::string_view role);

  // `what` exists only in the caller's dialect.
  void refuse(std::string_view what);
  void refuse_type(std::string_view type, std::string_view what);
  // `holder[key]`, whose absence would otherwise drop what the caller meant to say under another name.
  json::Value required(json::Value holder, std::string_view key);
  void refuse_fields(json::Value object, Words names);

  // A request that `needed` a built-in tool is translated only where the policy says to drop them.
  enum class Builtin { needed, optional };
  void leave_out_builtin(std::string_view type, Builtin need = Builtin::needed);
  // What such a tool did earlier in the conversation, as text.
  Block builtin_work(std::string_view type, json::Value work, Builtin need = Builtin::needed);

  void allow_only(const std::vector<std::string_view>& tools);

  // Pairs calls with results, and puts the turns in the form that Conversation describes.
  Result<Conversation> finish();

 private:
  Conversation conversation_;
  Faults faults_;
};

inline Block text_block(Text text) { return {.kind = Block::Kind::text, .text = text}; }
// From a data URL or a link. `type` stands in where the link does not show one.
Block media_block(std::string_view url, std::string_view type, std::string_view name = {});

CacheMark cache_mark(json::Value holder);  // its cache_control
std::vector<std::string_view> strings_of(json::Value one_or_many);
Effort effort_named(std::string_view name);
Reasoning reasoning_with_budget(std::int64_t tokens);

}  // namespace backstop::dialect
