#pragma once

#include <memory>
#include <span>

#include "sdk/fabric/rdma/pinner.h"

namespace crowfly::fabric::rdma {

// One link's keys to the memory of Registrations. They go with either.
class LastingKeys {
 public:
  LastingKeys(std::shared_ptr<ibv_pd> domain, Pinner& pinner) : domain_(std::move(domain)), pinner_(pinner) {}
  LastingKeys(const LastingKeys&) = delete;
  LastingKeys& operator=(const LastingKeys&) = delete;
  ~LastingKeys();

  // Null if the buffer is not within a Registration, or that cannot be kept registered.
  std::shared_ptr<const ibv_mr> find(std::span<std::byte> buffer);

 private:
  std::shared_ptr<const ibv_mr> make(std::span<std::byte> memory);

  const std::shared_ptr<ibv_pd> domain_;  // Each key shares it, since another thread may drop that last.
  Pinner& pinner_;
};

}  // namespace crowfly::fabric::rdma
