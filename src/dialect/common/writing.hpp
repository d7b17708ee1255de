#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "backstop/core/json_writer.hpp"
#include "backstop/dialect/dialect.hpp"

// Shared by the writers of requests and replies.
namespace backstop::dialect {

inline constexpr std::string_view invented_call_prefix = "call_bs";

// Deep enough for JSON that holds a model's answer.
inline constexpr std::size_t deepest_output = 1024;

// At most 40 letters, digits, underscores and hyphens: what every provider accepts.
bool is_portable_call_id(std::string_view id);
// `id` if it is portable, a hash of it if not, and a new one if it is empty.
std::string portable_call_id(std::string_view id);

// An id that no provider issued, such as msg_bs1f3a. is_invented_id tells it from theirs.
std::string invented_id(std::string_view prefix);
bool is_invented_id(std::string_view id);

std::int64_t unix_time();

inline std::string_view arguments_or_empty(std::string_view text) { return text.empty() ? "{}" : text; }
// Where arguments must be an object, text that is none is kept as a string in this one member.
inline constexpr std::string_view unparsed_arguments = "unparsed_arguments";
// Writes arguments as an object, on one line.
void write_arguments(json::Writer& out, std::string_view text);

bool has_kind(std::span<const Block> blocks, Block::Kind kind);
// A user turn's blocks after its results.
std::span<const Block> after_results(const Turn& turn);
// For an API whose results hold only text; these follow them as the user's.
std::vector<Block> media_of_results(const Turn& turn);
// The first turn, for an API that will not let the model have it.
const Block& opening_block();

std::string url_of(const Media& media);  // its link, or a data URL
inline bool is_image(const Media& media) { return media.type.starts_with("image/"); }
// Whether any provider can fetch or read it; a gs:// or Files API address works only where it was issued.
bool is_reachable(const Media& media);
// The text of an inline text file, for an API that takes no such file.
std::optional<std::string> plain_text_of(const Media& media);
Error unsupported_media(const Media& media);
inline Error media_in_model_turn() { return {"this provider takes no media in a turn of the model's"}; }

// The schema of a function that has none, for an API that needs one.
inline constexpr std::string_view no_parameters = R"({"type":"object","properties":{}})";

void write_cache_control(json::Writer& out, const CacheMark& mark);
void write_strings(json::Writer& out, std::string_view key, std::span<const std::string_view> strings);

// A call in the form in which the caller declared its tool.
struct DeclaredCall {
  std::string name;
  std::string_view space;  // the tool's namespace, or empty
  bool custom = false;
  std::string input;  // the arguments, or a custom tool's text
};
DeclaredCall as_declared(std::string_view name, std::string_view arguments, const RequestView& request);

// Sets `kept` to `value` on one line, if that is an object.
void keep_object(json::Value value, std::string& kept);

// Relays an event of a dialect whose events are named after their `type`. Some servers leave the name out, on
// which Anthropic's SDKs skip the event.
void relay_named(const Frame& frame, std::string& out);

// One server-sent event, whose data is an object that the caller of this fills in.
class SseObject : public json::Writer {
 public:
  // With a `type`, the event has that name and the object that member.
  explicit SseObject(std::string& out, std::string_view type = {});
  void finish();

 private:
  std::string& text_;
};

}  // namespace backstop::dialect
