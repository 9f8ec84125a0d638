#include "sdk/fabric/address.h"

#include "sdk/fabric/queue.h"
#include "test/support/catch.h"

using crowfly::fabric::Address;
using crowfly::fabric::Transport;

TEST_CASE("a URL gives up its parts") {
  const Address network = Address::parse("nvme+rdma://[2001:db8::1]:4421/nqn.2026-01.io.crowfly:a/7?jbof=rack%201");
  CHECK(network.transport == Transport::rdma);
  CHECK(network.host == "2001:db8::1");
  CHECK(network.port == 4421);
  CHECK(network.nqn == "nqn.2026-01.io.crowfly:a");
  CHECK(network.nsid == 7);
  CHECK(network.jbof == "rack 1");

  const Address file = Address::parse("file:///data/my%20disk+1");
  CHECK(file.transport == Transport::block);
  CHECK(file.file == "/data/my disk+1");
  CHECK(file.jbof.empty());
}

TEST_CASE("a URL has one normal form, which reads back the same") {
  const auto [given, normal] = GENERATE(table<std::string, std::string>({
      {"nvme+tcp://192.0.2.1:4420/nqn.a:b/1", "nvme+tcp://192.0.2.1:4420/nqn.a:b/1"},
      {"NVME+TCP://Jbof.Example:04420/nqn.A/01?jbof=x", "nvme+tcp://jbof.example:4420/nqn.A/1"},
      {"nvme+rdma://[2001:DB8:0:0::1]:1/n/4294967294", "nvme+rdma://[2001:db8::1]:1/n/4294967294"},
      {"nvme+tcp://h:1/a/b%c3%a9/1", "nvme+tcp://h:1/a%2Fb%C3%A9/1"},
      {"file:///a%3fb%23c%25d/%c3%a9?jbof=x", "file:///a%3Fb%23c%25d/%C3%A9"},
  }));
  CHECK(Address::parse(given).url() == normal);
  CHECK(Address::parse(normal).url() == normal);
}

TEST_CASE("a bad URL is refused with its cause") {
  const auto [url, cause] = GENERATE(table<std::string, std::string>({
      {"", "write nvme+rdma://"},
      {"/dev/nvme0n1", "file:///PATH"},
      {"file:///a b", "percent-encoded"},
      {"http://h:1/n/1", "scheme"},
      {"file://relative/path", "three slashes"},
      {"file:///a%00b", "null byte"},
      {"file:///a#b", "%23"},
      {"nvme+tcp://:1/n/1", "host"},
      {"nvme+tcp://me@h:1/n/1", "user name"},
      {"nvme+tcp://h/n/1", "port"},
      {"nvme+tcp://h:0/n/1", "port"},
      {"nvme+tcp://h:65537/n/1", "port"},
      {"nvme+tcp://h:100001/n/1", "port"},
      {"nvme+tcp://h:1/n", "/NQN/NSID"},
      {"nvme+tcp://h:1//1", "NQN"},
      {"nvme+tcp://h:1/a%0Ab/1", "control"},
      {"nvme+tcp://h:1/" + std::string(224, 'n') + "/1", "223"},
      {"nvme+tcp://h:1/n/0", "namespace id"},
      {"nvme+tcp://h:1/n/1x", "namespace id"},
      {"nvme+tcp://h:1/n/4294967295", "namespace id"},
      {"nvme+tcp://h:1/n/4294967297", "namespace id"},
      {"nvme+tcp://h:1/n/1?jbod=x", "?jbof=NAME"},
      {"nvme+tcp://h:1/n/1?jbof=", "?jbof=NAME"},
      {"nvme+tcp://h:1/n/1?jbof=a&jbof=b", "?jbof=NAME"},
  }));
  INFO(url);
  CHECK_THROWS_WITH(Address::parse(url), has_text(cause));
}
