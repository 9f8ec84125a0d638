#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "sdk/fabric/rdma/pinner.h"

namespace crowfly::fabric::rdma {

// One link's registered pool. A small command's bytes are copied through it, which costs less than registering them.
// It has fewer cells than were asked for, or none, where little memory may be locked.
class Staging {
 public:
  static constexpr size_t kCellBytes = 64 << 10;

  Staging(ibv_pd* domain, Pinner& pinner, size_t cells);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  // Null if they do not fit a cell, or none is free.
  std::byte* take(size_t bytes);
  void give_back(std::byte* cell) { free_.push_back(cell); }

  // Require that a cell was taken.
  uint32_t local_key() const { return region_->lkey; }
  uint32_t remote_key() const { return region_->rkey; }

 private:
  struct Cell {
    alignas(4096) std::array<std::byte, kCellBytes> bytes;
  };

  void fill();

  ibv_pd* domain_;
  Pinner& pinner_;
  size_t wanted_cells_;
  size_t cells_ = 0;
  std::unique_ptr<Cell[]> memory_;
  Region region_;
  std::vector<std::byte*> free_;
};

}  // namespace crowfly::fabric::rdma
