#pragma once

#include <filesystem>
#include <fstream>
#include <optional>

#include "gateway/blobs/streams.h"
#include "gateway/catalog/maintenance/maintenance_catalog.h"
#include "gateway/recovery/seal.h"

namespace crowfly::gateway {

// For copies of the catalog while they are made. It is emptied, since a crash leaves them there.
std::filesystem::path prepare_scratch_folder(const std::filesystem::path& data_folder);

// The catalog at one moment, verified and sealed. Until it is destroyed, it takes the catalog's size on that disk.
class SealedCopy : public Source {
 public:
  // Its work is done on other threads, so a network thread may use it.
  Task<> make(MaintenanceCatalog& catalog, const MasterKey& key, std::filesystem::path scratch, std::stop_token stop);

  uint64_t size() const override { return sealer_->size(); }
  Task<> fill(std::span<std::byte> buffer) override;
  Task<Summary> finish() override { co_return Summary{}; }

 private:
  std::ifstream file_;
  std::optional<Sealer> sealer_;
  uint64_t given_ = 0;
};

}  // namespace crowfly::gateway
