#pragma once

#include "backstop/config/provider.hpp"
#include "files.hpp"
#include "values.hpp"

namespace backstop::config {

// Reads the keys that only Azure, Vertex or Bedrock has, and settles its address and how it signs in.
class CloudReader {
 public:
  CloudReader(const Node& node, Provider& provider, const Environment& environment, Files& files)
      : node_(node), provider_(provider), environment_(environment), files_(files) {}

  // None for any other type.
  Fields fields();
  // Once the fields are read: fills in what the environment says, and refuses what does not fit together.
  void finish();

 private:
  Field path_field(std::string_view name, std::string& value);
  void fill(std::string& value, std::string_view variable_name, TextReader read) const;
  bool has_key() const { return provider_.passthrough_key || !provider_.api_keys.empty(); }

  void finish_azure();
  void find_managed_identity();
  void finish_vertex();
  void find_google_credentials_file();
  void finish_bedrock();
  Aws::Way aws_way_in_file() const;
  Aws::Way aws_way_in_environment() const;
  void find_access_key();
  void find_web_identity();
  void find_container_endpoint();

  const Node& node_;
  Provider& provider_;
  const Environment& environment_;
  Files& files_;
  std::string azure_resource_;
  std::string azure_tenant_;
  bool managed_identity_ = false;
};

// Whether the file says how to sign in to Bedrock without an API key.
bool names_aws_credentials(const Aws& aws);

}  // namespace backstop::config
