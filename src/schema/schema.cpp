#include "backstop/schema/schema.hpp"

#include <array>
#include <atomic>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "schema/compiled.hpp"
#include "schema/graph/gemini_typed.hpp"
#include "schema/restoring/reshaping.hpp"
#include "schema/validation/explain.hpp"

namespace backstop::schema {
namespace {

class CompiledSchema final : public Schema {
 public:
  CompiledSchema(std::string_view text, Syntax syntax, Use use)
      : compiled_(std::make_shared<Compiled>(text, syntax)), use_(use) {
    constexpr std::size_t bytes_per_subschema = 400;  // the validator's
    std::size_t bytes = sizeof(*this) + 4096 + 3 * text.size() + 2 * sizeof(json::Node) * root().node()->span;
    for (const Node& node : compiled_->graph().nodes) {
      bytes += sizeof(Node) + bytes_per_subschema + sizeof(Rule) * node.rules.capacity();
    }
    for (const Pattern& pattern : compiled_->graph().patterns) bytes += pattern.bytes();
    bytes_ = bytes;
  }

  std::span<const Unchecked> unchecked() const override { return compiled_->graph().unchecked; }
  std::string_view text() const override { return compiled_->text(); }
  json::Value root() const override { return compiled_->root(); }
  std::size_t bytes() const override { return bytes_.load(std::memory_order_relaxed); }

  Findings examine(json::Value value) const override {
    return schema::examine(compiled_->validator(), compiled_->graph().root(), value);
  }

  const Cleaned& cleaned(CleanOptions options) const override {
    Lazy& form = forms_.at(4 * static_cast<std::size_t>(options.profile) + (options.own_provider ? 2 : 0) +
                           (options.strict ? 1 : 0));
    std::call_once(form.made, [&] {
      form.cleaned = std::make_unique<Cleaned>(clean(compiled_, use_, options));
      std::size_t bytes = form.cleaned->text.capacity() + 128 * form.cleaned->changes.size();
      if (form.cleaned->reshaping) {
        bytes += form.cleaned->text.size() +
                 (sizeof(Shape) + sizeof(Member)) * form.cleaned->reshaping->form().shapes.size();
      }
      bytes_ += bytes;
    });
    return *form.cleaned;
  }

 private:
  struct Lazy {
    std::once_flag made;
    std::unique_ptr<const Cleaned> cleaned;
  };

  std::shared_ptr<const Compiled> compiled_;
  Use use_;
  mutable std::array<Lazy, 4 * (static_cast<std::size_t>(Profile::prompt) + 1)> forms_;
  mutable std::atomic<std::size_t> bytes_ = 0;
};

}  // namespace

std::string compact(json::Value value) {
  std::string text;
  json::Writer(text).compact(value);
  return text;
}

Compiled::Compiled(std::string_view text, Syntax syntax) : syntax_(syntax) {
  // A tool may have no parameters at all.
  auto parsed = document_.parse(trim(text).empty() || text == "null" ? "{}" : text);
  if (parsed && syntax == Syntax::gemini_typed) {
    FromTyped converted = from_gemini_typed(*parsed);
    if (converted.legal) legal_typed_text_ = compact(*parsed);
    parsed = document_.adopt(std::move(converted.json_schema));
  }
  graph_ = lower(parsed ? *parsed : *document_.parse("{}"));
  if (document_.text() != text) given_text_ = text;
  if (!parsed)
    graph_.unchecked.push_back({"schema", "the schema cannot be read, since " + parsed.error().message});
}

const Validator& Compiled::validator() const {
  std::call_once(validator_made_, [&] { validator_.emplace(graph_); });
  return *validator_;
}

std::shared_ptr<const Schema> Schema::compile(std::string_view text, Syntax syntax, Use use) {
  return std::make_shared<CompiledSchema>(text, syntax, use);
}

}  // namespace backstop::schema
