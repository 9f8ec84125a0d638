#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "sdk/fabric/rdma/verbs.h"

namespace crowfly::fabric::rdma {

// A buffer that is registered with the device until this is destroyed.
class Pin {
 public:
  Pin(Pin&&) noexcept = default;
  Pin& operator=(Pin&&) = delete;
  ~Pin();

  uint32_t remote_key() const { return region_->rkey; }

 private:
  friend class Pinner;
  Pin(ibv_mr* region, size_t charged_bytes) : region_(region), charged_bytes_(charged_bytes) {}

  Region region_;
  size_t charged_bytes_;
};

// Registers the buffers of one link. All links of a process share RLIMIT_MEMLOCK, so when it runs short they take
// turns: a link with a deep backlog cannot starve the others.
class Pinner {
 public:
  explicit Pinner(ibv_pd* domain);
  Pinner(const Pinner&) = delete;
  Pinner& operator=(const Pinner&) = delete;
  ~Pinner();

  // What the commands of the whole process may have registered at once.
  uint64_t budget_bytes() const { return budget_bytes_; }

  // Empty if the buffer must wait for others; then call again for the same buffer once descriptor() is readable.
  // Throws Error if waiting cannot help.
  std::optional<Pin> try_pin(std::span<std::byte> buffer, bool target_writes);

  // In place of calling again, when the buffer needs no pin after all.
  void withdraw();

  // Takes some of the budget for good, and says how many of the cells that is. Pools get an eighth of it in all.
  size_t claim_pooled(size_t cells, size_t cell_bytes) const;
  static void return_pooled(size_t bytes);

  int descriptor() const { return turn_.descriptor(); }

 private:
  friend class Pin;
  struct Ledger;
  static Ledger& ledger();

  ibv_pd* domain_;
  uint64_t budget_bytes_;
  platform::Flag turn_;
  bool turn_is_raised_ = false;  // Guarded by the ledger's lock.
};

}  // namespace crowfly::fabric::rdma
