#include "gateway/recovery/sealed_copy.h"

#include "platform/async/thread.h"
#include "platform/random.h"
#include "platform/text.h"

namespace crowfly::gateway {

namespace fs = std::filesystem;

fs::path prepare_scratch_folder(const fs::path& data_folder) {
  fs::path folder = data_folder / "catalog-copies";
  fs::remove_all(folder);
  fs::create_directory(folder);
  return folder;
}

Task<> SealedCopy::make(MaintenanceCatalog& catalog, const MasterKey& key, fs::path scratch, std::stop_token stop) {
  const fs::path path = scratch / platform::to_hex(platform::random_bytes(8));
  auto copied = on_another_thread([&] {
    try {
      catalog.copy_to(path, stop);
    } catch (const Error&) {
      fs::remove(path);
      throw;
    }
    file_.open(path, std::ios::binary);
    sealer_.emplace(key, file_, fs::file_size(path));
    fs::remove(path);
  });
  co_await copied;
}

Task<> SealedCopy::fill(std::span<std::byte> buffer) {
  buffer = buffer.first(std::min<uint64_t>(buffer.size(), size() - given_));
  given_ += buffer.size();
  return on_another_thread([this, buffer] { sealer_->read(buffer); });
}

}  // namespace crowfly::gateway
