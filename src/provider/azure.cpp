#include "provider/azure.hpp"

#include "provider/oauth.hpp"

namespace backstop::provider {

Result<TokenSource> entra_client_source(const config::Provider& settings,
                                        const config::Environment& environment) {
  const auto where = locate(settings.token_url, settings, environment);
  if (!where) return where.error();
  const config::Entra& entra = settings.entra;
  const bool federated = entra.client_secret.empty();
  return exchange(federated ? proof_in_file(entra.federated_token_file, read_whole_token)
                            : fixed_proof(entra.client_secret),
                  *where, [client = entra.client_id, federated](const std::string& proof) {
                    return form_request(encode_form(
                        {{"grant_type", "client_credentials"},
                         {"client_id", client},
                         {"scope", "https://cognitiveservices.azure.com/.default"},
                         {"client_assertion_type",
                          federated ? "urn:ietf:params:oauth:client-assertion-type:jwt-bearer" : ""},
                         {federated ? "client_assertion" : "client_secret", proof}}));
                  });
}

Result<TokenSource> managed_identity_source(const config::Provider& settings,
                                            const config::Environment& environment) {
  const config::Entra& entra = settings.entra;
  const bool on_machine = entra.identity_header.empty();
  const std::string query = encode_form({{"api-version", on_machine ? "2018-02-01" : "2019-08-01"},
                                         {"resource", "https://cognitiveservices.azure.com"},
                                         {"client_id", entra.client_id}});
  const auto where = locate(settings.token_url + '?' + query, settings, environment, Reach::direct);
  if (!where) return where.error();
  return exchange(fixed_proof(entra.identity_header), *where, [on_machine](const std::string& proof) {
    TokenRequest request;
    if (on_machine) {
      net::append_header(request.headers, "metadata", "true");
    } else {
      net::append_header(request.headers, "x-identity-header", proof);
    }
    return request;
  });
}

}  // namespace backstop::provider
