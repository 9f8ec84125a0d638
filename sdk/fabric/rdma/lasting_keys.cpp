#include "sdk/fabric/rdma/lasting_keys.h"

#include <map>
#include <mutex>
#include <vector>

#include "sdk/fabric/command_rules.h"
#include "sdk/fabric/registration.h"

namespace crowfly::fabric {
namespace rdma {
namespace {

// Memory is registered a piece at a time, since pinning all of it could keep a link from its keep-alives. Pieces
// overlap by a command's length.
constexpr size_t kPieceBytes = 64 << 20;
constexpr int kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;

using Keys = std::map<size_t, std::shared_ptr<const ibv_mr>>;  // By piece. Null where one could not be made.

struct Area {
  std::span<std::byte> memory;
  std::map<ibv_pd*, Keys> keys;
};

// Every link's thread takes the lock, so no key is made or dropped under it.
struct Registry {
  std::mutex mutex;
  std::map<uintptr_t, std::shared_ptr<Area>> areas;  // By where they end.
};

uintptr_t start_of(std::span<std::byte> memory) { return reinterpret_cast<uintptr_t>(memory.data()); }
uintptr_t end_of(std::span<std::byte> memory) { return start_of(memory) + memory.size(); }

bool pages_on_demand(ibv_context* context) {
  const verbs_context* extended = verbs_get_ctx_op(context, query_device_ex);
  ibv_device_attr_ex attributes{};
  if (extended == nullptr || extended->query_device_ex(context, nullptr, &attributes, sizeof attributes) != 0)
    return false;
  constexpr uint32_t kNeeded = IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_WRITE;
  return (attributes.odp_caps.general_caps & IBV_ODP_SUPPORT) != 0 &&
         (attributes.odp_caps.per_transport_caps.rc_odp_caps & kNeeded) == kNeeded;
}

}  // namespace

LastingKeys::~LastingKeys() {
  std::vector<Keys> dropped;
  auto& registry = platform::of_this_process<Registry>();
  const std::lock_guard lock(registry.mutex);
  for (const auto& [end, area] : registry.areas) {
    if (const auto own = area->keys.extract(domain_.get())) dropped.push_back(std::move(own.mapped()));
  }
}

std::shared_ptr<const ibv_mr> LastingKeys::find(std::span<std::byte> buffer) {
  std::shared_ptr<Area> area;
  auto& registry = platform::of_this_process<Registry>();
  std::unique_lock lock(registry.mutex);
  const auto found = registry.areas.lower_bound(end_of(buffer));
  if (found == registry.areas.end() || start_of(buffer) < start_of(found->second->memory)) return nullptr;
  area = found->second;
  Keys& own = area->keys[domain_.get()];
  lock.unlock();

  const size_t piece = (start_of(buffer) - start_of(area->memory)) / kPieceBytes;
  const auto [key, is_new] = own.try_emplace(piece);
  const auto rest = area->memory.subspan(piece * kPieceBytes);
  if (is_new) key->second = make(rest.first(std::min(rest.size(), kPieceBytes + kMaxTransferBytes)));
  return key->second;
}

// Pinned pages never fault, so paging on demand is only for memory that may not be locked.
std::shared_ptr<const ibv_mr> LastingKeys::make(std::span<std::byte> memory) {
  const size_t pinned = pinner_.claim_pooled(1, memory.size()) * memory.size();
  if (pinned == 0 && !pages_on_demand(domain_->context)) return nullptr;
  ibv_mr* region =
      library().reg_mr(domain_.get(), memory.data(), memory.size(), kAccess | (pinned > 0 ? 0 : IBV_ACCESS_ON_DEMAND));
  if (region == nullptr) {
    Pinner::return_pooled(pinned);
    return nullptr;
  }
  return {region, [pinned, domain = domain_](ibv_mr* done) {
            library().dereg_mr(done);
            Pinner::return_pooled(pinned);
          }};
}

}  // namespace rdma

Registration::Registration(std::span<std::byte> memory) : memory_(memory), generation_(platform::fork_generation()) {
  if (memory.empty()) return;
  auto& registry = platform::of_this_process<rdma::Registry>();
  const std::lock_guard lock(registry.mutex);
  const auto next = registry.areas.upper_bound(rdma::start_of(memory));
  if (next != registry.areas.end() && rdma::start_of(next->second->memory) < rdma::end_of(memory)) {
    throw Error("some of this memory is registered already");
  }
  registry.areas.emplace(rdma::end_of(memory), std::make_shared<rdma::Area>(rdma::Area{memory}));
}

Registration::~Registration() {
  if (memory_.empty() || generation_ != platform::fork_generation()) return;
  std::shared_ptr<rdma::Area> dropped;
  auto& registry = platform::of_this_process<rdma::Registry>();
  const std::lock_guard lock(registry.mutex);
  dropped = std::move(registry.areas.extract(rdma::end_of(memory_)).mapped());
}

}  // namespace crowfly::fabric
