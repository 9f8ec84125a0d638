#include "test/sdk/fabric/conformance.h"
#include "test/sdk/fabric/served_file.h"
#include "test/support/catch.h"

namespace crowfly::test {

constexpr int kRandomCommands = 1500;

TEST_CASE("block conforms") {
  const ServedFile served;
  check_conformance(served.as_block, served.path, 4096, kRandomCommands);
}

TEST_CASE("TCP conforms, with 4 KiB blocks over IPv4") {
  const ServedFile served;
  check_conformance(served.over_tcp, served.path, 4096, kRandomCommands);
}

TEST_CASE("TCP conforms, with 512-byte blocks and a host name") {
  ServedFile served({}, 512);
  served.over_tcp.host = "localhost";
  check_conformance(served.over_tcp, served.path, 512, kRandomCommands);
}

}  // namespace crowfly::test
