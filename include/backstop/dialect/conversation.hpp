#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/dialect/reply.hpp"
#include "backstop/dialect/request.hpp"

namespace backstop::dialect {

// A string of the request, or other text. A string of the request is copied with its escapes as they are, so
// most of a history is neither unescaped nor escaped again.
class Text {
 public:
  Text() = default;
  Text(std::string_view text) : plain_(text) {}
  Text(const char* text) : plain_(text) {}
  Text(json::Value string) : source_(string.is_string() ? string : json::Value()) {}

  operator std::string_view() const { return str(); }
  std::string_view str() const { return source_ ? source_.str() : plain_; }
  // Between the quotes, if this is a string of the request; else the same as str().
  std::string_view as_written() const {
    return source_ ? source_.raw().substr(1, source_.raw().size() - 2) : plain_;
  }
  bool empty() const { return as_written().empty(); }
  json::Value source() const { return source_; }

 private:
  json::Value source_;
  std::string_view plain_;
};

// State that a provider attached to its output, and that only it can read.
struct Signature {
  Id issuer = Id::openai_chat;
  std::string_view value;
  std::string_view item;  // the id of a Responses reasoning item
  bool redacted = false;  // `value` is the reasoning itself, encrypted

  bool from(Id id) const { return issuer == id && !value.empty(); }
};

struct Media {
  std::string_view type;  // MIME; "image/*" where only the kind is known
  std::string_view data;  // base64
  std::string_view url;   // in place of data
  std::string_view detail;
};

// The prompt up to here is worth caching.
struct CacheMark {
  bool set = false;
  std::string_view ttl;
};

struct Block {
  enum class Kind { text, media, reasoning, call, result };
  Kind kind = Kind::text;
  Text text;              // for a call, its arguments as JSON
  std::string_view id;    // pairs a call with its result
  std::string_view name;  // of the function, or of a file
  Media media;
  Signature signature;
  std::vector<Block> content;  // of a result: text and media
  bool is_error = false;
  CacheMark cache;
};

struct Turn {
  enum class Role { user, assistant };
  Role role = Role::user;
  std::vector<Block> blocks;
};

struct Reasoning {
  Effort effort = Effort::unset;
  std::optional<std::int64_t> budget;  // where the caller gave tokens; `effort` is then the nearest level
  bool shown = false;                  // the caller wants to read it
  bool automatic = false;              // asked for, with the amount left to the model
};

// Numbers are kept as the caller wrote them.
struct Sampling {
  json::Value temperature;
  json::Value top_p;
  json::Value top_k;
  json::Value frequency_penalty;
  json::Value presence_penalty;
  json::Value seed;
  std::vector<std::string_view> stop;
};

struct Tool {
  std::size_t index = 0;  // in RequestView::tools
  std::string_view name;
  Text description;
  SchemaView parameters;
  CacheMark cache;
};

// A request in no dialect. It is built only to translate, and points into the request's Document, so a copy
// holds no content. Roles alternate, no turn is empty, every call has an id that any provider accepts and one
// result, and results open their turn in the order of the calls.
struct Conversation {
  std::vector<Block> system;
  std::vector<Turn> turns;
  bool prefill = false;  // the last turn is the start of the answer
  bool mended = false;   // the caller's history had a fault for which providers refuse one

  std::vector<Tool> tools;
  ToolChoice tool_choice = ToolChoice::automatic;
  std::string_view forced_tool;
  bool parallel_calls = true;
  // Tools that only the caller's own provider has are not in `tools`.
  std::string_view needed_builtin;  // the type of one that was offered or used
  bool lacks_builtins = false;      // also those that the request can do without

  Format format = Format::text;
  SchemaView response;
  std::string_view response_name;
  std::string_view response_description;

  std::optional<std::int64_t> max_tokens;
  std::int64_t choices = 1;
  Sampling sampling;
  Reasoning reasoning;
  CacheMark cache;  // of the whole prompt

  // A view of text that is not in the request; it lasts as long as this conversation or any copy of it.
  std::string_view keep(std::string text) {
    return *kept_.emplace_back(std::make_shared<const std::string>(std::move(text)));
  }

 private:
  std::vector<std::shared_ptr<const std::string>> kept_;
};

}  // namespace backstop::dialect
