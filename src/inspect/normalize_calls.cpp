#include <algorithm>
#include <unordered_map>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "inspect/markup_reader.hpp"
#include "inspect/normalize.hpp"

namespace backstop::inspect {
namespace {

bool is_same_json(std::string_view first, std::string_view second) {
  const auto compact = [](std::string_view text) {
    json::Document document;
    std::string out;
    if (document.parse(text)) json::Writer(out).compact(document.root());
    return out;
  };
  return first == second || (!compact(first).empty() && compact(first) == compact(second));
}

bool may_hold_two_objects(std::string_view text) {
  for (std::size_t at = text.find('}'); at != std::string_view::npos; at = text.find('}', at + 1)) {
    const std::size_t next = text.find_first_not_of(" \r\n", at + 1);
    if (next != std::string_view::npos && text[next] == '{') return true;
  }
  return false;
}

// The one object that arguments hold, if they are a string of it, or say it twice or beside an empty one.
std::optional<std::string> arguments_once(std::string_view text) {
  text = trim(text);
  if (text == "null") return "{}";
  if (json::Document quoted; text.starts_with("\"{") && quoted.parse(text))
    return std::string(quoted.root().str());
  if (!text.starts_with('{') || !may_hold_two_objects(text)) return std::nullopt;
  std::string_view kept = "{}";
  std::size_t objects = 0;
  for (; !text.empty(); ++objects) {
    const std::string_view object = text.substr(0, text.starts_with('{') ? bracketed_size(text) : 0);
    if (object.empty() || (kept != "{}" && object != "{}" && !is_same_json(kept, object)))
      return std::nullopt;
    if (object != "{}") kept = object;
    text = trim(text.substr(object.size()));
  }
  return objects > 1 ? std::optional(std::string(kept)) : std::nullopt;
}

// Gives `visit` the id of each call in a request's history, in whichever dialect.
template <class Visit>
void visit_call_ids(json::Value request, const Visit& visit) {
  for (const json::Value history : {request["messages"], request["input"], request["contents"]}) {
    for (const json::Value turn : history) {
      for (const json::Value member : turn) {
        if (member.key() == "call_id") visit(member.str());
        for (const json::Value block : member.is_array() ? member : json::Value()) {
          const json::Value id = (member.key() == "parts" ? block["functionCall"] : block)["id"];
          if (id) visit(id.str());
        }
      }
    }
  }
}

}  // namespace

bool normalize_calls(dialect::Choice& choice, const dialect::RequestView& request) {
  bool changed = false;
  std::unordered_map<std::string_view, dialect::Part*> first_with_id;
  std::vector<dialect::Part*> with_used_id;
  for (dialect::Part& call : choice.parts) {
    if (call.kind != dialect::PartKind::call || call.incomplete) continue;
    if (auto once = arguments_once(call.text)) {
      call.text = std::move(*once);
      changed = true;
    }
    if (call.id.empty()) continue;
    const auto [first, is_new] = first_with_id.try_emplace(call.id, &call);
    if (is_new) continue;
    call.incomplete = first->second->name == call.name && is_same_json(first->second->text, call.text);
    with_used_id.push_back(&call);
  }
  if (first_with_id.empty()) return changed;
  visit_call_ids(request.body, [&](std::string_view id) {
    if (const auto found = first_with_id.find(id); found != first_with_id.end())
      with_used_id.push_back(found->second);
  });
  // A call without an id gets a new one when it is written.
  for (dialect::Part* call : with_used_id) call->id.clear();
  return changed || !with_used_id.empty();
}

}  // namespace backstop::inspect
