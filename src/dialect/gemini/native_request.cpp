// A request that stays in this dialect: a look at it, and edits to its bytes.
#include "dialect/common/editing.hpp"
#include "dialect/common/limits.hpp"
#include "dialect/common/prompt.hpp"
#include "dialect/common/reading.hpp"
#include "dialect/common/signature.hpp"
#include "dialect/gemini/dialect.hpp"
#include "dialect/gemini/fields.hpp"

namespace backstop::dialect::gemini {
namespace {

// The two fields that can hold one schema.
struct SchemaFields {
  std::string_view typed;
  std::string_view json;
};
constexpr SchemaFields response_fields{"responseSchema", "responseJsonSchema"};
constexpr SchemaFields parameter_fields{"parameters", "parametersJsonSchema"};

SchemaView view_schema(json::Value holder, SchemaFields fields, bool strict) {
  if (const json::Value schema = field(holder, fields.json)) return {schema, strict, false};
  if (const json::Value schema = field(holder, fields.typed)) return {schema, strict, true};
  return {};
}

// The newer home of the MIME type and the schema.
json::Value text_format_of(json::Value config) {
  for (const json::Value format : items(field(config, "responseFormat"))) {
    if (format["text"]) return format["text"];
  }
  return {};
}

void view_config(json::Value config, RequestView& view, Faults& faults) {
  faults.expect(config, json::Type::object);
  view.stop = field(config, "stopSequences");
  view.logprobs = field(config, "responseLogprobs").is_true();
  const json::Value text_format = text_format_of(config);
  const std::string type =
      to_lower(first_known(field(config, "responseMimeType").str(), field(text_format, "mimeType").str()));
  const SchemaView schema = text_format["schema"] ? SchemaView{text_format["schema"], true}
                                                  : view_schema(config, response_fields, true);
  if (contains(type, "json") || (type.empty() && schema.schema)) {
    view.format = schema.schema ? Format::schema : Format::json;
    view.response = schema;
  }
  view.choices = field(config, "candidateCount").integer().value_or(1);
  // These are refused in a stream, or come in another form.
  view.watchable = view.choices <= 1 && !view.logprobs;
  for (const json::Value modality : field(config, "responseModalities")) {
    view.watchable &= equals_ignoring_case(modality.str(), "text");
  }
}

void view_tools(json::Value body, RequestView& view, Faults& faults) {
  const json::Value calling = field(field(body, "toolConfig"), "functionCallingConfig");
  const std::string mode = to_lower(calling["mode"].str());
  const json::Value allowed = field(calling, "allowedFunctionNames");
  if (mode == "none") view.tool_choice = ToolChoice::none;
  if (mode == "any") view.tool_choice = allowed.size() == 1 ? ToolChoice::named : ToolChoice::required;
  if (view.tool_choice == ToolChoice::named) view.forced_tool = allowed.at(0).str();
  view.watchable &= !field(calling, "streamFunctionCallArguments").is_true();

  for (const json::Value tool : items(body["tools"])) {
    for (const json::Value member : tool) {
      if (!spells(member.key(), "functionDeclarations")) {
        view.has_other_tools |= static_cast<bool>(member);
        view.side_effects |=
            member && (spells(member.key(), "mcpServers") || spells(member.key(), "codeExecution"));
        continue;
      }
      for (const json::Value declaration : items(member)) {
        const std::string_view name = declaration["name"].str();
        if (name.empty()) faults.add("every item of 'functionDeclarations' needs a 'name'");
        view.tools.push_back(
            {name, view_schema(declaration, parameter_fields, mode == "validated"), declaration});
      }
    }
  }
  // A cache can hold tools of its own.
  view.has_other_tools |= static_cast<bool>(field(body, "cachedContent"));
}

void place_schema(json::Value holder, SchemaFields fields, const SentSchema& sent, json::Splice& splice) {
  if (sent.text.empty()) return;
  splice.erase(field(holder, sent.gemini_typed ? fields.json : fields.typed));
  set_field(splice, holder, sent.gemini_typed ? fields.typed : fields.json, std::string(sent.text));
}

void edit_response(const RequestView& request, const Changes& changes, json::Value config,
                   json::Splice& splice) {
  const json::Value text_format = text_format_of(config);
  if (changes.json_mode_only) {
    splice.erase(request.response.schema);
    if (!must_ask_for_json(changes, !request.tools.empty() || request.has_other_tools)) return;
    splice.erase(field(config, "responseMimeType"));
    splice.erase(field(text_format, "mimeType"));
  } else if (!text_format["schema"]) {
    place_schema(config, response_fields, changes.response, splice);
  } else if (changes.response.gemini_typed && !changes.response.text.empty()) {
    splice.erase(field(config, "responseFormat"));
    set_field(splice, config, "responseMimeType", R"("application/json")");
    place_schema(config, response_fields, changes.response, splice);
  } else if (!changes.response.text.empty()) {
    splice.replace(text_format["schema"], std::string(changes.response.text));
  }
}

// In every copy of the config, since nobody knows which one a server reads.
void edit_limit(json::Value body, std::int64_t limit, json::Splice& splice) {
  const auto new_config = [&] { return concat({R"({"maxOutputTokens":)", std::to_string(limit), "}"}); };
  bool has_config = false;
  for (const json::Value config : body) {
    if (!spells(config.key(), "generationConfig")) continue;
    has_config = true;
    if (config.is_object()) {
      set_limit(config, first_known(field(config, "maxOutputTokens").key(), "maxOutputTokens"), limit,
                splice);
    } else {
      splice.replace(config, new_config());
    }
  }
  if (!has_config) splice.set(body, "generationConfig", new_config());
}

void edit_config(const RequestView& request, const Changes& changes, json::Splice& splice) {
  const json::Value config = field(request.body, "generationConfig");
  if (const auto limit = limit_to_send(request, changes)) edit_limit(request.body, *limit, splice);
  if (request.format != Format::text) edit_response(request, changes, config, splice);
}

// Takes out the reasoning of other providers, and signs the calls that other models made.
void scrub_turn(json::Value turn, bool must_sign, bool signatures_refused, json::Splice& splice) {
  std::size_t kept = 0;
  bool in_foreign_thought = false;
  for (const json::Value part : items(turn["parts"])) {
    const json::Value signature = field(part, "thoughtSignature");
    const bool foreign = is_wrapped(signature.str()) || (signatures_refused && signature);
    in_foreign_thought = part["thought"].is_true() && (foreign || (in_foreign_thought && !signature));
    if (in_foreign_thought) {
      splice.erase(part);
      continue;
    }
    ++kept;
    const bool first_call = must_sign && field(part, "functionCall");
    if (foreign || (first_call && signature.str().empty())) {
      set_field(splice, part, "thoughtSignature", json::quote(placeholder_signature));
    }
    must_sign = must_sign && !first_call;
  }
  if (kept == 0 && in_foreign_thought) splice.erase(turn);
}

void scrub_history(json::Value contents, const Quirks& quirks, json::Splice& splice) {
  // Only the steps since the user last spoke are checked for signatures.
  json::Value last_question;
  if (quirks.needs_call_signatures) {
    for (const json::Value turn : items(contents)) {
      const json::Value part = turn["parts"].at(0);
      if (turn["role"].str() != "model" && !field(part, "functionResponse")) last_question = turn;
    }
  }
  for (const json::Value turn : items(contents)) {
    if (turn["role"].str() != "model") continue;
    scrub_turn(turn, quirks.needs_call_signatures && (!last_question || turn.node() > last_question.node()),
               quirks.no_signatures, splice);
  }
}

std::string text_turn(std::string_view role, std::string_view text) {
  std::string turn;
  json::Writer out(turn);
  out.begin_object().string_if("role", role).key("parts").begin_array();
  out.begin_object().key("text").string(text).end_object().end_array().end_object();
  return turn;
}

void add_turn(json::Value body, bool from_model, std::string_view text, json::Splice& splice) {
  const json::Value contents = body["contents"];
  std::string turn = text_turn(from_model ? "model" : "user", text);
  if (contents.is_object()) {
    splice.replace(contents, concat({"[", contents.raw(), ",", turn, "]"}));
  } else {
    splice.append(contents, std::move(turn));
  }
}

// A result must be alone in its turn, so text goes after it.
void add_at_end(json::Value body, std::string_view text, json::Splice& splice) {
  const json::Value turn = last_item(body["contents"]);
  if (turn["role"].str() == "model" || !turn["parts"] ||
      field(last_item(turn["parts"]), "functionResponse")) {
    add_turn(body, false, text, splice);
  } else {
    add_to_content(turn["parts"], text, true, {}, splice);
  }
}

void instruct(json::Value body, std::string_view text, json::Splice& splice) {
  if (const json::Value parts = field(body, "systemInstruction")["parts"]) {
    add_to_content(parts, text, true, {}, splice);
  } else if (field(body, "cachedContent")) {  // which rules out system text in the request
    add_at_end(body, text, splice);
  } else {
    set_field(splice, body, "systemInstruction", text_turn({}, text));
  }
}

void add_nonce(json::Value body, std::string_view nonce, bool at_end, json::Splice& splice) {
  json::Value parts = field(body, "systemInstruction")["parts"];
  for (const json::Value turn : items(body["contents"])) {
    if (!parts && turn["role"].str() != "model") parts = turn["parts"];
  }
  if (at_end || !parts) {
    add_at_end(body, nonce, splice);
  } else {
    add_to_content(parts, nonce, false, {}, splice);
  }
}

}  // namespace

Result<RequestView> Dialect::view_request(json::Value body) const {
  if (!body.is_object()) return Error{"the request must be a JSON object"};
  RequestView view{.body = body, .dialect = Id::gemini};
  Faults faults;
  json::Value last;
  for (const json::Value turn : items(body["contents"])) {
    if (!turn.is_object()) faults.add("every item of 'contents' must be an object");
    last = turn;
  }
  if (!last) faults.add("'contents' must be an array of at least one turn");
  for (const json::Value part : items(last["parts"])) {
    if (field(part, "functionResponse")) view.after_tool_result = true;
  }
  view.resumes = !field(body, "continuationToken").str().empty();
  const json::Value config = field(body, "generationConfig");
  view_config(config, view, faults);
  for (const json::Value member : body) {
    if (spells(member.key(), "generationConfig"))
      view.max_tokens = std::max(view.max_tokens, largest_limit(member, faults));
  }
  view.slow = is_slow_tier(field(body, "serviceTier"));
  // Model Armor screens only calls that do not stream.
  view.watchable &= !field(body, "modelArmorConfig");
  view_tools(body, view, faults);
  return finish_view(std::move(view), read_reasoning(body), faults);
}

void Dialect::splice_request(const RequestView& request, const Changes& changes, std::string& out,
                             Loan* loan) const {
  json::Splice splice;
  // The path names the model, and a body that names another is refused.
  for (const json::Value member : request.body) {
    if (member.key() == "model" && !is_model_named(member.str(), changes.model)) splice.erase(member);
  }
  edit_config(request, changes, splice);
  for (std::size_t at = 0; at < std::min(changes.tools.size(), request.tools.size()); ++at) {
    place_schema(request.tools[at].declaration, parameter_fields, changes.tools[at], splice);
  }
  if (!changes.continuation.empty()) {
    set_field(splice, request.body, "continuationToken", json::quote(changes.continuation));
  }
  scrub_history(request.body["contents"], changes.quirks, splice);
  write_edited(request.body, splice, changes, {instruct, add_turn, add_nonce}, out, loan);
}

}  // namespace backstop::dialect::gemini
