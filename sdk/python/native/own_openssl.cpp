// Sets up the portable module's own copy of OpenSSL, as the module is loaded.

#include <openssl/crypto.h>

namespace {

// Its exit handler would free state that the SDK's threads still use. The node's openssl.cnf is for another build, and
// may name providers that this one cannot load. A failure here shows again at the first use.
[[gnu::constructor]] void set_up_openssl() {
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
}

}  // namespace
