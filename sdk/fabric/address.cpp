#include "sdk/fabric/address.h"

#include <fmt/core.h>

#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/pchars.hpp>
#include <boost/url/url.hpp>
#include <charconv>

#include "sdk/fabric/queue.h"

namespace crowfly::fabric {
namespace {

namespace urls = boost::urls;

constexpr uint32_t kAllNamespaces = 0xFFFFFFFF;

template <class Number>
Number number_or_zero(const std::string& text) {
  Number number = 0;
  const char* end = text.data() + text.size();
  return std::from_chars(text.data(), end, number).ptr == end ? number : 0;
}

std::string parse_jbof(const urls::url_view_base& url) {
  std::string jbof;
  for (const auto& parameter : url.params()) {
    if (parameter.key != "jbof" || parameter.value.empty() || !jbof.empty()) {
      throw Error("the only query that it may have is one ?jbof=NAME");
    }
    jbof = parameter.value;
  }
  return jbof;
}

Address parse_file(const urls::url& url) {
  Address address{.transport = Transport::block, .file = url.path()};
  if (!url.encoded_authority().empty() || !address.file.starts_with('/') || address.file.size() < 2) {
    throw Error("write file:///PATH, with three slashes and an absolute path");
  }
  if (address.file.find('\0') != std::string::npos) throw Error("its path holds a null byte");
  return address;
}

Address parse_network(const urls::url& url, Transport transport, bool may_discover) {
  Address address{.transport = transport, .host = url.host_address()};
  if (url.has_userinfo()) throw Error("it may not have a user name or password");
  if (address.host.empty() || address.host.find('\0') != std::string::npos) throw Error("it has no valid host");
  // Boost 1.81's own port_number() wraps some numbers that are too large.
  address.port = number_or_zero<uint16_t>(std::string(url.port()));
  const std::string path = url.path();
  const bool discovers = may_discover && (path.size() <= 1 || path.substr(1) == kDiscoveryNqn);
  if (discovers && !url.has_port()) address.port = transport == Transport::tcp ? 8009 : 4420;
  if (address.port == 0) throw Error("it needs a port from 1 to 65535, usually 4420");
  if (discovers) {
    address.nqn = kDiscoveryNqn;
    return address;
  }

  const size_t slash = path.rfind('/');
  if (slash == std::string::npos || slash == 0) throw Error("its path must be /NQN/NSID");
  address.nqn = path.substr(1, slash - 1);
  check_nqn(address.nqn);
  address.nsid = number_or_zero<uint32_t>(path.substr(slash + 1));
  if (address.nsid == 0 || address.nsid == kAllNamespaces) {
    throw Error("it must end in a namespace id from 1 to 4294967294");
  }
  return address;
}

Address parse_by_scheme(const urls::url& url, bool may_discover) {
  if (url.scheme() == "file") return parse_file(url);
  if (url.scheme() == "nvme+tcp") return parse_network(url, Transport::tcp, may_discover);
  if (url.scheme() == "nvme+rdma") return parse_network(url, Transport::rdma, may_discover);
  throw Error("its scheme must be nvme+rdma, nvme+tcp or file");
}

Address parse_url(std::string_view url, bool may_discover) {
  try {
    const auto parsed = urls::parse_uri(url);
    if (!parsed) {
      throw Error(
          "write nvme+rdma://HOST:PORT/NQN/NSID, nvme+tcp://HOST:PORT/NQN/NSID or file:///PATH, with an IPv6 "
          "address in brackets and other special characters percent-encoded");
    }
    urls::url normal(*parsed);
    normal.normalize_scheme().normalize_authority();
    if (normal.has_fragment()) throw Error("write a # as %23");
    Address address = parse_by_scheme(normal, may_discover);
    if (normal.host_type() == urls::host_type::ipv6) address.host = normal.host_ipv6_address().to_string();
    address.jbof = parse_jbof(normal);
    return address;
  } catch (const Error& error) {
    throw Error(fmt::format("\"{}\" is not a target URL: {}", url, error.what()));
  }
}

}  // namespace

void check_nqn(std::string_view nqn) {
  constexpr size_t kMaxBytes = 223;
  if (nqn.empty() || nqn.size() > kMaxBytes) throw Error(fmt::format("an NQN has 1 to {} bytes", kMaxBytes));
  for (const unsigned char byte : nqn) {
    if (byte < ' ' || byte == 0x7F) throw Error("an NQN may not hold control characters");
  }
}

Address Address::parse(std::string_view url) { return parse_url(url, false); }
Address Address::parse_target(std::string_view url) { return parse_url(url, true); }

std::string Address::url() const {
  if (transport == Transport::block) return "file://" + urls::encode(file, urls::pchars + '/');
  const bool is_ipv6 = host.find(':') != std::string::npos;
  const std::string encoded_host = urls::encode(host, urls::pchars - '@');
  const std::string portal = fmt::format("nvme+{}://{}:{}", transport == Transport::rdma ? "rdma" : "tcp",
                                         is_ipv6 ? "[" + encoded_host + "]" : encoded_host, port);
  return is_discovery() ? portal : fmt::format("{}/{}/{}", portal, urls::encode(nqn, urls::pchars), nsid);
}

}  // namespace crowfly::fabric
