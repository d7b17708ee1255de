#include "presets.hpp"

#include <array>

#include "backstop/core/text.hpp"

namespace backstop::config {
namespace {

// A server that compiles a schema to a grammar has no use for OpenAI's restrictions, and gets `generic`.
// Vertex screens only unstreamed calls with Model Armor, so watching could turn that screening off.
// clang-format off
constexpr auto preset_rows = std::to_array<Preset>({
    {"openai",     ProviderType::openai,    "https://api.openai.com/v1",                 "OPENAI_API_KEY",           {"openai-strict", "openai"}},
    {"gemini",     ProviderType::gemini,    "https://generativelanguage.googleapis.com", "GEMINI_API_KEY",           {"gemini", "gcp.gemini"}},
    {"anthropic",  ProviderType::anthropic, "https://api.anthropic.com",                 "ANTHROPIC_API_KEY",        {"anthropic", "anthropic"}},
    {"azure",      ProviderType::azure,     "",                                          "",                         {"openai-strict", "azure.ai.openai"}},
    {"vertex",     ProviderType::vertex,    "",                                          "",                         {.schema_profile = "gemini", .otel_name = "gcp.vertex_ai", .watched_by_default = false}},
    {"bedrock",    ProviderType::bedrock,   "",                                          "AWS_BEARER_TOKEN_BEDROCK", {"anthropic", "aws.bedrock"}},
    {"openrouter", ProviderType::openai,    "https://openrouter.ai/api/v1",              "OPENROUTER_API_KEY",       {"openai-strict", "openrouter"}},
    {"groq",       ProviderType::openai,    "https://api.groq.com/openai/v1",            "GROQ_API_KEY",             {"openai-strict", "groq"}},
    {"deepseek",   ProviderType::openai,    "https://api.deepseek.com",                  "DEEPSEEK_API_KEY",         {"generic", "deepseek"}},
    {"mistral",    ProviderType::openai,    "https://api.mistral.ai/v1",                 "MISTRAL_API_KEY",          {"openai-strict", "mistral_ai"}},
    {"ollama",     ProviderType::openai,    "http://127.0.0.1:11434/v1",                 "",                         {"generic", "ollama"}},
    {"vllm",       ProviderType::openai,    "http://127.0.0.1:8000/v1",                  "",                         {"generic", "vllm"}},
    {"llamacpp",   ProviderType::openai,    "http://127.0.0.1:8080/v1",                  "",                         {"generic", "llama.cpp"}},
});
// clang-format on

}  // namespace

std::span<const Preset> presets() { return preset_rows; }

const Preset* preset_at(const Url& url) {
  // OpenAI's regional hosts, such as eu.api.openai.com.
  const std::string host = url.host.ends_with(".api.openai.com") ? "api.openai.com" : url.host;
  for (const Preset& preset : preset_rows) {
    const bool hosted = preset.type == ProviderType::openai && preset.base_url.starts_with("https");
    if (hosted && parse_url(preset.base_url)->host == host) return &preset;
  }
  return nullptr;
}

bool is_claude_on_vertex(const Provider& provider, std::string_view model) {
  return provider.type == ProviderType::vertex &&
         (model.starts_with("claude-") || contains(model, "/claude-"));
}

std::string_view usual_schema_profile(const Provider& provider, std::string_view model) {
  return is_claude_on_vertex(provider, model) ? "anthropic" : provider.traits.schema_profile;
}

}  // namespace backstop::config
