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

std::vector<std::string> keys_of(std::string_view object) {
  json::Document document;
  std::vector<std::string> keys;
  if (!document.parse(object)) return keys;
  for (const json::Value member : document.root()) keys.emplace_back(member.key());
  std::ranges::sort(keys);
  return keys;
}

// Whether `later` goes on from where `earlier` was closed.
bool extends(std::string_view later, std::string_view earlier) {
  return later.starts_with(earlier.substr(0, earlier.find_last_not_of("\"]} ") + 1));
}

// The arguments of each call that `text` stands for, if they are not simply the text: it may be a string of
// them, say them more than once, or run those of several calls together.
std::vector<std::string> arguments_in(std::string_view text) {
  text = trim(text);
  if (text == "null") return {"{}"};
  if (json::Document quoted; text.starts_with("\"{") && quoted.parse(text)) {
    return {std::string(quoted.root().str())};
  }
  if (!text.starts_with('{') || !may_hold_two_objects(text) || bracketed_size(text) == text.size()) return {};
  std::vector<std::string> objects;
  while (!text.empty()) {
    const std::string_view object = text.substr(0, text.starts_with('{') ? bracketed_size(text) : 0);
    if (object.empty()) return {};
    text = trim(text.substr(object.size()));
    if (objects.empty()) {
      objects.emplace_back(object);
    } else if (objects.back() == "{}" || is_same_json(objects.back(), object)) {
      objects.back() = object;
    } else if (object != "{}") {
      // These could as well be the pieces of one call, or its drafts.
      if (keys_of(object) != keys_of(objects.back()) || extends(object, objects.back())) return {};
      objects.emplace_back(object);
    }
  }
  return objects;
}

bool is_call(const dialect::Part& part) { return part.kind == dialect::PartKind::call && !part.incomplete; }

// Whether anything changed.
bool give_each_call_its_arguments(dialect::Choice& choice) {
  bool changed = false;
  bool follows_call = false;
  std::vector<dialect::Part> more_calls;
  for (dialect::Part& call : choice.parts) {
    if (!is_call(call)) continue;
    // Some servers end a run of calls with an empty one.
    call.incomplete = std::exchange(follows_call, true) && call.name.empty() && call.text.empty();
    std::vector<std::string> arguments = arguments_in(call.text);
    changed = changed || call.incomplete || !arguments.empty();
    if (arguments.empty()) continue;
    call.text = std::move(arguments.front());
    for (std::size_t at = 1; at < arguments.size(); ++at) {
      more_calls.push_back({.kind = call.kind, .text = std::move(arguments[at]), .name = call.name});
    }
  }
  std::ranges::move(more_calls, std::back_inserter(choice.parts));
  return changed;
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
  const bool changed = give_each_call_its_arguments(choice);
  std::unordered_map<std::string_view, dialect::Part*> first_with_id;
  std::vector<dialect::Part*> with_used_id;
  for (dialect::Part& call : choice.parts) {
    if (!is_call(call) || call.id.empty()) continue;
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
