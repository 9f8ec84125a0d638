#include "sdk/fabric/discovery.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <future>
#include <map>

#include "sdk/fabric/nvme/handshake.h"

namespace crowfly::fabric {
namespace {

using Entry = nvmf_disc_log_entry;

constexpr size_t kMaxEntriesInLog = 1024;
constexpr size_t kMaxControllers = 64;
constexpr size_t kEntriesPerPage = 4;
constexpr int kLogAttempts = 5;

static_assert(sizeof(Entry) == 1024 && sizeof(nvmf_discovery_log) == 1024);

std::vector<Entry> read_log(const ReadPage& read_page) {
  const auto read = [&](size_t offset, std::span<std::byte> into) {
    const nvme::Capsule command = nvme::log_command(NVME_LOG_LID_DISCOVER, into.size(), offset);
    std::ranges::copy(read_page("reading the discovery log", command, into.size()), into.begin());
  };
  using Head = std::array<uint64_t, sizeof(nvmf_discovery_log) / 8>;  // The generation, and then the count.
  for (int attempt = 0; attempt < kLogAttempts; ++attempt) {
    Head before{};
    read(0, nvme::bytes_of(before));
    if (before[1] > kMaxEntriesInLog) throw Error("its log has over 1,024 entries; name the namespaces instead");
    std::vector<Entry> entries(before[1]);
    for (size_t first = 0; first < entries.size(); first += kEntriesPerPage) {
      const auto some = std::span(entries).subspan(first, std::min(kEntriesPerPage, entries.size() - first));
      read(sizeof before + first * sizeof(Entry), std::as_writable_bytes(some));
    }
    Head after{};
    read(0, nvme::bytes_of(after));
    if (after == before) return entries;
  }
  throw Error("its log keeps changing");
}

// Nothing for what this host cannot use, such as Fibre Channel or a port that requires TLS.
std::optional<Address> address_in(const Entry& entry, const Address& source) {
  const bool is_referral = entry.subtype == NVME_NQN_DISC;
  if (!is_referral && entry.subtype != NVME_NQN_NVME) return std::nullopt;
  if (entry.trtype != NVMF_TRTYPE_RDMA && entry.trtype != NVMF_TRTYPE_TCP) return std::nullopt;
  if (entry.adrfam != NVMF_ADDR_FAMILY_IP4 && entry.adrfam != NVMF_ADDR_FAMILY_IP6) return std::nullopt;
  if ((entry.treq & 3) == NVMF_TREQ_REQUIRED) return std::nullopt;

  Address address{.transport = entry.trtype == NVMF_TRTYPE_RDMA ? Transport::rdma : Transport::tcp,
                  .host = nvme::text_of(entry.traddr),
                  .nqn = is_referral ? std::string(kDiscoveryNqn) : nvme::text_of(entry.subnqn),
                  .nsid = is_referral ? 0U : 1U};
  if (address.host == "0.0.0.0" || address.host == "::") address.host = source.host;
  const unsigned long port = std::strtoul(nvme::text_of(entry.trsvcid).c_str(), nullptr, 10);
  address.port = port <= UINT16_MAX ? port : 0;
  return Address::parse_target(address.url());  // Which checks it, and gives the host its normal form.
}

// From the first port that answers. The list has the first 1,024.
std::vector<uint32_t> active_namespaces(const std::vector<Address>& ports, const ConnectOptions& options) {
  for (size_t index = 0;; ++index) {
    try {
      std::vector<uint32_t> ids(NVME_ID_NS_LIST_MAX);
      visit_controller(ports[index], options, connector_for(ports[index]), [&](const ReadPage& read_page) {
        const auto page =
            read_page("listing the namespaces", nvme::identify_command(NVME_IDENTIFY_CNS_NS_ACTIVE_LIST, 0),
                      NVME_IDENTIFY_DATA_SIZE);
        std::memcpy(ids.data(), page.data(), page.size());
      });
      std::erase_if(ids, [](uint32_t id) { return id == 0 || id == NVME_NSID_ALL; });
      return ids;
    } catch (const Error&) {
      if (index + 1 == ports.size()) throw;
    }
  }
}

void add_once(std::vector<Address>& addresses, const Address& address) {
  if (std::ranges::count(addresses, address.url(), &Address::url) == 0) addresses.push_back(address);
}

}  // namespace

Discovery discover(const Address& address, const ConnectOptions& options) {
  Discovery found;
  std::vector<Address> controllers{address};
  std::map<std::string, std::vector<Address>> subsystems;
  for (size_t index = 0; index < controllers.size(); ++index) {
    if (index == kMaxControllers) throw Error(address.url() + ": its referrals lead to over 64 controllers");
    const Address controller = controllers[index];
    std::vector<Entry> entries;
    try {
      visit_controller(controller, options, connector_for(controller),
                       [&](const ReadPage& read_page) { entries = read_log(read_page); });
    } catch (const Error& error) {
      if (index == 0) throw;
      found.failures.emplace_back(error.what());
    }
    for (const Entry& entry : entries) {
      try {
        if (const auto listed = address_in(entry, controller)) {
          add_once(listed->is_discovery() ? controllers : subsystems[listed->nqn], *listed);
        }
      } catch (const Error& error) {
        found.failures.push_back(fmt::format("{} has a bad entry: {}", controller.url(), error.what()));
      }
    }
  }

  // All at once, so that those that are down cost one timeout between them.
  std::map<std::string, std::future<std::vector<uint32_t>>> listings;
  for (auto& [nqn, ports] : subsystems) {
    std::ranges::sort(ports, {}, &Address::url);
    listings[nqn] = std::async(std::launch::async, active_namespaces, ports, options);
  }
  for (auto& [nqn, listing] : listings) {
    const std::vector<Address>& ports = subsystems[nqn];
    // The same for every path, so that a JBOF with several addresses is not taken for several JBOFs.
    const std::string jbof = address.jbof.empty() ? std::ranges::min(ports, {}, &Address::host).host : address.jbof;
    try {
      for (const uint32_t nsid : listing.get()) {
        for (Address path : ports) {
          path.nsid = nsid;
          path.jbof = jbof;
          found.paths.push_back(std::move(path));
        }
      }
    } catch (const Error& error) {
      found.failures.emplace_back(error.what());
    }
  }
  return found;
}

}  // namespace crowfly::fabric
