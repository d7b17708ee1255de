#include "provider/crypto.hpp"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>
#include <openssl/sha.h>

#include <memory>

namespace backstop::provider {
namespace {

const unsigned char* bytes_in(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
unsigned char* room_in(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

std::shared_ptr<BIO> reader_of(std::string_view pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free};
}

// Without this, OpenSSL asks for the passphrase of an encrypted key at the terminal.
int no_passphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

}  // namespace

std::string sha256(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(bytes_in(bytes), bytes.size(), room_in(digest));
  return digest;
}

std::string hmac_sha256(std::string_view key, std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), bytes_in(bytes), bytes.size(), room_in(digest),
       nullptr);
  return digest;
}

Result<Rs256Signer> make_rs256_signer(std::string_view private_key_pem) {
  const std::shared_ptr<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(reader_of(private_key_pem).get(), nullptr, no_passphrase, nullptr),
      EVP_PKEY_free);
  ERR_clear_error();  // what is left in the queue would be blamed on this thread's next TLS call
  if (!key || EVP_PKEY_is_a(key.get(), "RSA") != 1)
    return Error{"its private_key is not an RSA key in PEM form"};
  return Rs256Signer([key](std::string_view bytes) {
    const std::shared_ptr<EVP_MD_CTX> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    auto size = static_cast<std::size_t>(EVP_PKEY_get_size(key.get()));
    std::string signature(size, '\0');
    const bool done =
        EVP_DigestSignInit(context.get(), nullptr, EVP_sha256(), nullptr, key.get()) == 1 &&
        EVP_DigestSign(context.get(), room_in(signature), &size, bytes_in(bytes), bytes.size()) == 1;
    signature.resize(done ? size : 0);  // the token endpoint refuses an empty one
    return signature;
  });
}

bool holds_certificate(std::string_view pem) {
  const std::shared_ptr<X509> certificate(
      PEM_read_bio_X509_AUX(reader_of(pem).get(), nullptr, no_passphrase, nullptr), X509_free);
  ERR_clear_error();
  return certificate != nullptr;
}

}  // namespace backstop::provider
