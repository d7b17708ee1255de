#include "dialect/common/editing.hpp"

#include "backstop/core/json_writer.hpp"
#include "dialect/common/words.hpp"

namespace backstop::dialect {
namespace {

// Google takes a field in two spellings, and refuses a request that has both.
json::Value member_spelled(json::Value object, std::string_view key) {
  std::string folded = to_lower(key);
  std::erase(folded, '_');
  json::Value found = object[key];
  for (const json::Value member : object) {
    if (!found.exists() && is_spelling(member.key(), folded)) found = member;
  }
  return found;
}

void merge(json::Value object, json::Value patch, json::Splice& splice) {
  for (const json::Value wanted : patch) {
    const json::Value own = member_spelled(object, wanted.key());
    if (own.is_object() && wanted.is_object()) {
      merge(own, wanted, splice);
    } else if (wanted) {
      splice.set(object, own.exists() ? own.key() : wanted.key(), std::string(wanted.raw()));
    } else {
      erase_all(object, own.key(), splice);
    }
  }
}

}  // namespace

void revise(std::string& body, const std::function<void(json::Value, json::Splice&)>& edit) {
  json::Document document;
  // A schema that was spliced in can nest deeper than the caller's request was allowed to.
  const auto root = document.adopt(std::move(body), 4 * json::default_max_depth);
  json::Splice splice;
  if (root) edit(*root, splice);
  body = splice.empty() ? document.release_text() : splice.apply(*root);
}

void merge_into(std::string& body, std::string_view patch) {
  json::Document document;
  if (patch.empty() || !document.parse(patch) || document.root().size() == 0) return;
  revise(body, [&](json::Value root, json::Splice& splice) { merge(root, document.root(), splice); });
}

void erase_all(json::Value object, std::string_view key, json::Splice& splice) {
  for (const json::Value member : object) {
    if (member.key() == key) splice.erase(member);
  }
}

void write_edited(json::Value body, const json::Splice& splice, const Changes& changes,
                  const PromptEdits& edits, std::string& out, Loan* loan) {
  if (changes.instruction.empty() && !changes.repair && changes.nonce.empty()) {
    splice.write(body, out, loan);
    return;
  }
  // These edits can fall on the same text, so each gets a pass of its own.
  std::string text = splice.apply(body);
  const auto pass = [&](std::string_view addition, const auto& edit) {
    if (trim(addition).empty()) return;
    revise(text, [&](json::Value root, json::Splice& more) { edit(root, addition, more); });
  };
  pass(changes.instruction, edits.instruct);
  if (changes.repair) {
    for (const bool from_model : {true, false}) {
      pass(from_model ? changes.repair->output : changes.repair->complaint,
           [&](json::Value root, std::string_view turn, json::Splice& more) {
             edits.add_turn(root, from_model, turn, more);
           });
    }
  }
  pass(changes.nonce, [&](json::Value root, std::string_view nonce, json::Splice& more) {
    edits.add_nonce(root, nonce, changes.nonce_at_end, more);
  });
  out += text;
}

void edit_model_and_stream(const RequestView& request, const Changes& changes, json::Splice& splice) {
  // Even where it seems the same: a repeated key must not show the provider a model that no route allowed.
  splice.set(request.body, "model", json::quote(changes.model));
  edit_stream_flag(request, changes, splice);
}

void edit_stream_flag(const RequestView& request, const Changes& changes, json::Splice& splice) {
  if (changes.stream == request.body["stream"].is_true()) return;
  splice.set(request.body, "stream", changes.stream ? "true" : "false");
}

void edit_schema(json::Value holder, std::string_view key, const SchemaView& own, const SentSchema& sent,
                 json::Splice& splice) {
  if (sent.text.empty()) return;
  splice.set(holder, key, std::string(sent.text));
  if (sent.strict != own.strict) splice.set(holder, "strict", sent.strict ? "true" : "false");
}

void edit_tools(const RequestView& request, const Changes& changes, std::string_view key,
                json::Splice& splice) {
  for (std::size_t at = 0; at < std::min(changes.tools.size(), request.tools.size()); ++at) {
    if (request.tools[at].custom) continue;
    edit_schema(request.tools[at].declaration, key, request.tools[at].parameters, changes.tools[at], splice);
  }
}

void add_to_content(json::Value content, std::string_view text, bool at_end, std::string_view part_type,
                    json::Splice& splice) {
  const json::Value first_part = content.is_object() ? content : content.at(0);
  const json::Value own = at_end || content.is_string() ? content : first_part["text"];
  if (own.is_string()) {
    const std::string quoted = json::quote(text);
    const std::string_view first = at_end ? own.raw() : quoted;
    const std::string_view second = at_end ? quoted : own.raw();
    splice.replace(own, concat({first.substr(0, first.size() - 1), second.substr(1)}));
    return;
  }
  std::string part;
  json::Writer(part).begin_object().string_if("type", part_type).key("text").string(text).end_object();
  if (content.is_object()) {  // Google takes one part in place of a list
    splice.replace(content, at_end ? concat({"[", content.raw(), ",", part, "]"})
                                   : concat({"[", part, ",", content.raw(), "]"}));
  } else if (at_end) {
    splice.append(content, std::move(part));
  } else {
    splice.prepend(content, std::move(part));
  }
}

void add_paragraph(json::Value content, std::string_view text, std::string_view part_type,
                   json::Splice& splice) {
  add_to_content(content, concat({content.str().empty() ? "" : "\n\n", text}), true, part_type, splice);
}

std::string text_message(std::string_view role, std::string_view text) {
  std::string message;
  json::Writer(message).begin_object().key("role").string(role).key("content").string(text).end_object();
  return message;
}

void add_message(json::Value body, bool from_model, std::string_view text, json::Splice& splice) {
  splice.append(body["messages"], text_message(from_model ? "assistant" : "user", text));
}

json::Value message_of(json::Value messages, std::string_view role, std::string_view other_role, bool last) {
  json::Value found;
  for (const json::Value message : messages) {
    const json::Value content = message["content"];
    if (!is_one_of(message["role"].str(), {role, other_role}) || !(content.is_string() || content.is_array()))
      continue;
    found = message;
    if (!last) break;
  }
  return found;
}

}  // namespace backstop::dialect
