#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/core/json.hpp"
#include "backstop/core/result.hpp"

namespace backstop::schema {

enum class Profile { gemini, gemini_openapi, openai_strict, anthropic, generic, prompt };
std::string_view name_of(Profile profile);
std::optional<Profile> profile_named(std::string_view name);

enum class Use { response, tool };
enum class Syntax { json_schema, gemini_typed };

// The form to try after a provider has rejected `rejected`; nothing after the last.
std::optional<Profile> plainer_than(Profile rejected, Use use);

struct Violation {
  std::string path;         // in the value, such as $.items[3].name
  std::string message;      // what was expected and what was found
  std::string schema_path;  // such as $.items[*].name; holds none of the model's text, so it can be logged
};

struct Findings {
  std::vector<Violation> violations;           // sorted by path; empty if the value is valid
  std::vector<json::Value> misplaced_strings;  // those that stand where the schema allows no string
};

struct CleanOptions {
  Profile profile = Profile::generic;
  bool own_provider = false;  // the target speaks the caller's dialect, and this is the first form tried
  bool strict = false;        // the caller asked for strictness
};

class Reshaping;

// A schema as one provider gets it.
struct Cleaned {
  std::string text;
  bool unchanged = false;                      // the caller's own bytes and strictness will do
  bool strict = false;                         // it may be sent with `strict: true`
  std::vector<std::string> changes;            // for people
  std::shared_ptr<const Reshaping> reshaping;  // what to undo on the reply; null if nothing
};

// A caller's schema, compiled. Safe to share between threads.
class Schema {
 public:
  // Never fails: what cannot be enforced is listed in unchecked(), and the rest is enforced.
  static std::shared_ptr<const Schema> compile(std::string_view text, Syntax syntax, Use use);
  virtual ~Schema() = default;

  struct Unchecked {
    std::string keyword;
    std::string reason;  // where it is, why it cannot be enforced, and what to write instead
  };
  virtual std::span<const Unchecked> unchecked() const = 0;

  virtual std::string_view text() const = 0;  // as it was given
  virtual json::Value root() const = 0;       // as JSON Schema, whatever syntax it came in
  virtual Findings examine(json::Value value) const = 0;
  std::vector<Violation> validate(json::Value value) const { return examine(value).violations; }
  // Made on first use, and kept as long as the schema.
  virtual const Cleaned& cleaned(CleanOptions options) const = 0;
  // The memory that it holds, which grows with each cleaned form. Reading it costs nothing.
  virtual std::size_t bytes() const = 0;
};

}  // namespace backstop::schema
