#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace crowfly::fabric {

// No URL names `attached`: it is the kernel's own connection to what one of the first two reaches.
enum class Transport { rdma, tcp, block, attached };

inline constexpr std::string_view kDiscoveryNqn = "nqn.2014-08.org.nvmexpress.discovery";

// One path to a namespace.
struct Address {
  Transport transport = Transport::tcp;
  std::string host;  // A name or an IP address, without brackets.
  uint16_t port = 0;
  std::string nqn;
  uint32_t nsid = 0;
  std::string file;  // For `block` alone.
  std::string jbof;  // From ?jbof=NAME; empty if the URL has none.

  // Takes nvme+rdma://HOST:PORT/NQN/NSID, nvme+tcp://HOST:PORT/NQN/NSID or file:///PATH, each with an optional
  // ?jbof=NAME. Throws Error.
  static Address parse(std::string_view url);

  // Also takes a discovery controller's address: nvme+rdma://HOST[:PORT] or nvme+tcp://HOST[:PORT].
  static Address parse_target(std::string_view url);

  bool is_discovery() const { return nqn == kDiscoveryNqn && nsid == 0; }
  // Whether both claim to lead to one namespace. Only labels can prove it.
  bool is_twin_of(const Address& other) const { return nsid != 0 && nsid == other.nsid && nqn == other.nqn; }

  // The URL in its normal form, without ?jbof=. ASCII only.
  std::string url() const;
};

// Throws Error unless the name fits an NQN field. Its form is not checked: Linux targets accept any name.
void check_nqn(std::string_view nqn);

}  // namespace crowfly::fabric
