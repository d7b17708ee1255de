#include "backstop/cli/main.hpp"

#include <CLI/CLI.hpp>
#include <filesystem>

#include "backstop/cli/check_live.hpp"
#include "backstop/cli/clean_schema.hpp"
#include "backstop/cli/demo.hpp"
#include "backstop/cli/replay.hpp"
#include "backstop/cli/serve.hpp"
#include "backstop/cli/simulate.hpp"
#include "backstop/core/file.hpp"
#include "cli/report.hpp"

namespace backstop::cli {

int main(int argc, char** argv) {
  CLI::App app("An LLM proxy that never passes broken output off as a success.", "backstop");
  app.set_version_flag("--version", "backstop " BACKSTOP_VERSION);
  app.require_subcommand(1);

  config::Source source;
  const auto listening = [&](CLI::App* command) {
    command->add_option("--listen", source.listen, "Address and port, such as 127.0.0.1:8080")
        ->type_name("ADDR");
    return command;
  };
  const auto configured = [&](CLI::App* command) {
    command->add_option("-c,--config", source.file_name, "The YAML file; ./backstop.yaml if there is one")
        ->type_name("FILE")
        ->envname("BACKSTOP_CONFIG");
    return listening(command);
  };
  const CLI::App* serving = configured(app.add_subcommand("serve", "Run the proxy"));
  const CLI::App* showing = listening(
      app.add_subcommand("demo", "Run the proxy in front of a faulty provider, and show each cure"));
  CLI::App* checking =
      configured(app.add_subcommand("check", "Validate a config and print each route's chain"));
  bool live = false;
  CLI::Option* live_flag =
      checking->add_flag("--live", live, "Make one small, paid call to each target, and print what works");
  std::vector<std::string> models;
  checking->add_option("--model", models, "A model for the * of a chain, or another provider/model to call")
      ->type_name("NAME")
      ->needs(live_flag);

  ReplayOptions replayed;
  CLI::App* replaying =
      configured(app.add_subcommand("replay", "Send a captured request again, and print its attempts"));
  replaying->add_option("ID", replayed.id, "Its x-backstop-request-id")->required();
  replaying->add_option("--to,--target,--route", replayed.to, "Another route, or provider/model")
      ->type_name("NAME");
  replaying->add_option("--file", replayed.file, "A capture file other than the config's")->type_name("FILE");
  replaying->add_option("-H,--header", replayed.headers, "A header to add, as 'name: value'")
      ->allow_extra_args(false);

  std::string profile;
  std::string schema_file;
  bool as_tool = false;
  CLI::App* cleaning = app.add_subcommand("clean-schema", "Print a schema as a provider would get it");
  cleaning
      ->add_option("--for", profile, "gemini, gemini-openapi, openai-strict, anthropic, generic or prompt")
      ->type_name("PROFILE")
      ->required();
  cleaning->add_flag("--tool", as_tool, "As a tool's parameters, not as a response schema");
  cleaning->add_option("FILE", schema_file, "A JSON Schema; - is standard input")->required();

  const CLI::App* simulating = listening(app.add_subcommand("simulate", "Run the faulty provider alone"));
  configured(app.add_subcommand("health", "Exit with 0 if the proxy is running"));
  CLI11_PARSE(app, argc, argv);

  if (showing->parsed()) return demo(source.listen);
  if (simulating->parsed()) return simulate(source.listen.value_or("127.0.0.1:8081"));
  if (cleaning->parsed()) {
    const auto text = read_file(schema_file == "-" ? "/dev/stdin" : schema_file);
    return text ? clean_schema(profile, schema_file, *text, as_tool) : report(text.error());
  }
  std::error_code ignored;
  if (source.file_name.empty() && std::filesystem::exists("backstop.yaml", ignored))
    source.file_name = "backstop.yaml";
  if (serving->parsed()) return serve(source, {});
  if (replaying->parsed()) return replay(source, replayed);
  if (live) return check_live(source, models);
  return checking->parsed() ? check(source) : health(source);
}

}  // namespace backstop::cli
