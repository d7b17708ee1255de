#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

#include "backstop/provider/origin.hpp"
#include "provider/token_keeper.hpp"

// The steps from which each way of signing in is put together.
namespace backstop::provider {

struct Credentials {
  TokenSource source;
  std::string project;        // that a Google credentials file names
  std::string quota_project;  // to bill, for a person's own Google login
};

std::string encode_form(std::initializer_list<std::pair<std::string_view, std::string_view>> fields);

// One request for a token.
struct TokenRequest {
  std::string headers;
  std::string body;  // empty for a GET
};
TokenRequest form_request(std::string body);

// Takes the token from the body of a 200; gives an empty one if there is none.
using TokenReader = std::function<Token(std::string_view body)>;
Token read_oauth_token(std::string_view body);
// Whatever an issuer says, a token is trusted for a day at most.
Duration lifetime_of(std::int64_t seconds);

// Gets a proof from `proof` (a secret, an assertion or another token), and trades it for a token at `where`.
TokenSource exchange(TokenSource proof, Location where,
                     std::function<TokenRequest(const std::string& proof)> write,
                     TokenReader read = read_oauth_token);

TokenSource fixed_proof(std::string value);
// Read each time, since the platform rotates such files.
TokenSource proof_in_file(std::string path, TokenReader read);
Token read_whole_token(std::string_view text);

}  // namespace backstop::provider
