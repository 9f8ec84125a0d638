#pragma once

#include <prometheus/counter.h>
#include <prometheus/registry.h>

#include "sidecar/s3/gateways.h"
#include "sidecar/s3/memory.h"

namespace crowfly::sidecar::s3 {

struct Counters {
  using Family = prometheus::Family<prometheus::Counter>;

  Family& family(const std::string& name, const std::string& help) {
    return prometheus::BuildCounter().Name("crowfly_sidecar_s3_" + name).Help(help).Register(registry);
  }

  prometheus::Registry& registry;
  Family& requests = family("requests_total", "Requests to the local endpoint, by how they were served.");
  prometheus::Counter& direct = requests.Add({{"path", "direct"}});
  prometheus::Counter& forwarded = requests.Add({{"path", "gateway"}});
  prometheus::Counter& failed = requests.Add({{"path", "failed"}});
  Family& bytes = family("bytes_total", "Bytes of bodies that came in from clients, and went out to them.");
  prometheus::Counter& direct_in = bytes.Add({{"path", "direct"}, {"direction", "in"}});
  prometheus::Counter& direct_out = bytes.Add({{"path", "direct"}, {"direction", "out"}});
  prometheus::Counter& forwarded_in = bytes.Add({{"path", "gateway"}, {"direction", "in"}});
  prometheus::Counter& forwarded_out = bytes.Add({{"path", "gateway"}, {"direction", "out"}});
  Family& fallbacks = family("fallbacks_total", "Transfers under the sidecar's keys that left the direct path.");
  prometheus::Counter& short_of_memory = fallbacks.Add({{"reason", "memory"}});
  prometheus::Counter& declined = fallbacks.Add({{"reason", "declined"}});
  prometheus::Counter& faulted = fallbacks.Add({{"reason", "fault"}});
};

// What all requests share. Reads and writes have memory and threads of their own, so that neither holds up the other.
struct Services {
  Services(client::Context& context, prometheus::Registry& registry, uint64_t least_direct_write)
      : min_direct_write_bytes(least_direct_write), counters{registry}, gateways(context) {}

  const uint64_t min_direct_write_bytes;
  Counters counters;
  Gateways gateways;
  Memory read_memory{14 << 20};  // Also for what is forwarded.
  Memory write_memory{18 << 20};
  std::atomic<size_t> write_overhead_bytes = 0;  // For parity and encryption, as the latest write found it.
  client::TaskPool readers;
  client::TaskPool writers;
};

}  // namespace crowfly::sidecar::s3
