#include "lab/keys.hpp"

#include <fmt/format.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include <array>
#include <memory>

#include "lab/wait.hpp"

namespace gpufleet::lab {
namespace {

void require_openssl(bool succeeded) {
  if (!succeeded) throw Failure("OpenSSL could not make the lab's credentials");
}

void add_extension(X509* certificate, int kind, const char* value) {
  const std::unique_ptr<X509_EXTENSION, decltype(&X509_EXTENSION_free)> extension(
      X509V3_EXT_conf_nid(nullptr, nullptr, kind, value), X509_EXTENSION_free);
  require_openssl(extension && X509_add_ext(certificate, extension.get(), -1) == 1);
}

std::string pem_from(const std::function<int(BIO*)>& write) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> memory(BIO_new(BIO_s_mem()), BIO_free);
  require_openssl(memory && write(memory.get()) == 1);
  char* data = nullptr;
  const auto size = BIO_get_mem_data(memory.get(), &data);
  return {data, static_cast<std::size_t>(size)};
}

}  // namespace

Identity make_identity(const std::string& other_address) {
  constexpr long day = 24L * 60 * 60;
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const std::unique_ptr<X509, decltype(&X509_free)> owned(X509_new(), X509_free);
  require_openssl(key && owned);
  X509* certificate = owned.get();
  X509_set_version(certificate, X509_VERSION_3);
  ASN1_INTEGER_set(X509_get_serialNumber(certificate), 1);
  X509_gmtime_adj(X509_getm_notBefore(certificate), -day);
  X509_gmtime_adj(X509_getm_notAfter(certificate), 365 * day);
  X509_set_pubkey(certificate, key.get());
  const std::string common_name = "gpufleet-lab-" + random_token().substr(0, 8);
  X509_NAME* name = X509_get_subject_name(certificate);
  X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, reinterpret_cast<const unsigned char*>(common_name.c_str()), -1,
                             -1, 0);
  X509_set_issuer_name(certificate, name);
  add_extension(certificate, NID_basic_constraints, "critical,CA:TRUE");
  const std::string names = "IP:127.0.0.1,DNS:localhost" + (other_address.empty() ? "" : ",IP:" + other_address);
  add_extension(certificate, NID_subject_alt_name, names.c_str());
  require_openssl(X509_sign(certificate, key.get(), EVP_sha256()) > 0);
  return {pem_from([&](BIO* out) {
            return PEM_write_bio_PrivateKey_traditional(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
          }),
          pem_from([&](BIO* out) { return PEM_write_bio_X509(out, certificate); })};
}

std::string random_token() {
  std::array<unsigned char, 24> bytes{};
  require_openssl(RAND_bytes(bytes.data(), bytes.size()) == 1);
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

}  // namespace gpufleet::lab
