#include "sdk/fabric/rdma/pinner.h"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <vector>

namespace crowfly::fabric::rdma {
namespace {

// Commands this small skip the line and use the quarter of the limit that the budget leaves, as new connections do.
// So a thread can connect and read a label while its other queues hold the whole budget.
constexpr size_t kSmallBytes = 8 << 10;

bool is_exempt_from_limit() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return syscall(SYS_capget, &header, sets.data()) == 0 && (sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0;
}

uint64_t read_budget() {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0) platform::throw_system_error("cannot read the limit on locked memory");
  return limit.rlim_cur == RLIM_INFINITY || is_exempt_from_limit() ? UINT64_MAX : limit.rlim_cur / 4 * 3;
}

// The kernel charges whole pages.
size_t charge_for(std::span<std::byte> buffer) {
  const size_t page = sysconf(_SC_PAGESIZE);
  return (reinterpret_cast<uintptr_t>(buffer.data()) % page + buffer.size() + page - 1) / page * page;
}

}  // namespace

struct Pinner::Ledger {
  std::mutex mutex;
  uint64_t charged_bytes = 0;  // For buffers that are registered, or being registered.
  uint64_t pooled_bytes = 0;
  uint64_t attempts = 0;
  std::vector<Pinner*> line;

  void wake_first() {
    if (!line.empty() && !std::exchange(line.front()->turn_is_raised_, true)) line.front()->turn_.raise();
  }
  void join(Pinner* pinner) {
    if (std::ranges::find(line, pinner) == line.end()) line.push_back(pinner);
  }
  void leave(Pinner* pinner) {
    if (std::erase(line, pinner) > 0) wake_first();
  }
};

Pinner::Ledger& Pinner::ledger() { return platform::of_this_process<Ledger>(); }

Pin::~Pin() {
  if (!region_) return;
  region_.reset();
  Pinner::Ledger& ledger = Pinner::ledger();
  const std::lock_guard lock(ledger.mutex);
  ledger.charged_bytes -= charged_bytes_;
  ledger.wake_first();
}

Pinner::Pinner(ibv_pd* domain) : domain_(domain), budget_bytes_(read_budget()) {}

Pinner::~Pinner() {
  const std::lock_guard lock(ledger().mutex);
  ledger().leave(this);
}

void Pinner::withdraw() {
  const std::lock_guard lock(ledger().mutex);
  if (std::exchange(turn_is_raised_, false)) turn_.lower();
  ledger().leave(this);
}

size_t Pinner::claim_pooled(size_t cells, size_t cell_bytes) const {
  Ledger& shared = ledger();
  const std::lock_guard lock(shared.mutex);
  // Half of what is left, so that later links get some too.
  const uint64_t left = budget_bytes_ / 8 - std::min(budget_bytes_ / 8, shared.pooled_bytes);
  cells = std::min<uint64_t>(cells, left / 2 / cell_bytes);
  shared.pooled_bytes += cells * cell_bytes;
  return cells;
}

void Pinner::return_pooled(size_t bytes) {
  const std::lock_guard lock(ledger().mutex);
  ledger().pooled_bytes -= bytes;
}

std::optional<Pin> Pinner::try_pin(std::span<std::byte> buffer, bool target_writes) {
  Ledger& shared = ledger();
  const size_t charge = charge_for(buffer);
  std::unique_lock lock(shared.mutex);
  if (std::exchange(turn_is_raised_, false)) turn_.lower();
  const bool began_alone = shared.charged_bytes == 0;
  const bool is_next = shared.line.empty() || shared.line.front() == this;
  const bool fits = began_alone || shared.pooled_bytes + shared.charged_bytes + charge <= budget_bytes_;
  if (buffer.size() > kSmallBytes && !(is_next && fits)) {
    shared.join(this);
    return std::nullopt;
  }
  shared.charged_bytes += charge;
  const uint64_t attempt = ++shared.attempts;
  lock.unlock();

  // Without write access, the kernel pins read-only pages too.
  const int access = target_writes ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ;
  ibv_mr* region = library().reg_mr(domain_, buffer.data(), buffer.size(), access);
  const int code = errno;

  lock.lock();
  if (region != nullptr) {
    shared.leave(this);
    lock.unlock();
    return Pin(region, charge);
  }
  shared.charged_bytes -= charge;
  // The budget is only a guess at the room, because other code may lock memory too.
  if (means_memlock(code) && !(began_alone && shared.attempts == attempt)) {
    shared.join(this);
    if (shared.charged_bytes == 0) shared.wake_first();
    return std::nullopt;
  }
  shared.leave(this);
  shared.wake_first();
  throw_verbs_error("cannot register its buffer", code);
}

}  // namespace crowfly::fabric::rdma
