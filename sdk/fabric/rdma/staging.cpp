#include "sdk/fabric/rdma/staging.h"

#include <utility>

namespace crowfly::fabric::rdma {

Staging::Staging(ibv_pd* domain, Pinner& pinner, size_t cells)
    : domain_(domain), pinner_(pinner), wanted_cells_(cells) {}

Staging::~Staging() {
  region_.reset();
  Pinner::return_pooled(cells_ * kCellBytes);
}

void Staging::fill() {
  cells_ = pinner_.claim_pooled(std::exchange(wanted_cells_, 0), kCellBytes);
  if (cells_ == 0) return;
  memory_ = std::make_unique_for_overwrite<Cell[]>(cells_);
  region_.reset(library().reg_mr(domain_, memory_.get(), cells_ * kCellBytes,
                                 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ));
  if (!region_) {
    memory_.reset();
    Pinner::return_pooled(std::exchange(cells_, 0) * kCellBytes);
  }
  free_.reserve(cells_);
  for (size_t index = 0; index < cells_; ++index) free_.push_back(memory_[index].bytes.data());
}

std::byte* Staging::take(size_t bytes) {
  if (bytes > kCellBytes) return nullptr;
  if (wanted_cells_ > 0) fill();
  if (free_.empty()) return nullptr;
  std::byte* cell = free_.back();
  free_.pop_back();
  return cell;
}

}  // namespace crowfly::fabric::rdma
