#include "sidecar/mount/writing/scratch.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <bit>
#include <cstring>

#include "sidecar/mount/errors.h"

namespace crowfly::sidecar::mount {
namespace {

Failure spool_failure(const std::filesystem::path& folder, int number) {
  return Failure(number == ENOSPC || number == EDQUOT ? ENOSPC : EIO,
                 fmt::format("the spool folder {} cannot be used: {}; give another with --spool-dir", folder.string(),
                             std::strerror(number)));
}

}  // namespace

platform::Descriptor open_spool_file(const std::filesystem::path& folder) {
  // Not O_TMPFILE, which some containers' file systems lack.
  std::string name = folder / "crowfly-spool-XXXXXX";
  const int number = mkostemp(name.data(), O_CLOEXEC);
  if (number < 0) throw spool_failure(folder, errno);
  unlink(name.c_str());
  return {number, name};
}

void Scratch::reserve_spool(Quota::Share& share, uint64_t size) const {
  if (share.resize(size)) return;
  throw Failure(ENOSPC, fmt::format("the spool's {} bytes are used up; raise --spool-size", budgets_->spool.limit()));
}

void Scratch::resize(uint64_t size) {
  if (!file_ && size <= kBlockBytes && share_.resize(std::max(memory_.capacity(), std::bit_ceil(size)))) {
    memory_.reserve(std::bit_ceil(size));
    memory_.resize(size);
  } else if (!file_) {
    Quota::Share share(budgets_->spool);
    reserve_spool(share, size);
    file_ = open_spool_file(budgets_->spool_folder);
    share_ = std::move(share);
    write(0, std::exchange(memory_, {}));
  }
  if (file_) {
    reserve_spool(share_, size);
    if (ftruncate(file_->get(), static_cast<off_t>(size)) != 0) throw spool_failure(budgets_->spool_folder, errno);
  }
  size_ = size;
}

void Scratch::write(uint64_t offset, std::span<const std::byte> bytes) {
  if (offset + bytes.size() > size_) resize(offset + bytes.size());
  if (!file_) {
    std::ranges::copy(bytes, memory_.data() + offset);
    return;
  }
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pwrite(file_->get(), &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count < 0) throw spool_failure(budgets_->spool_folder, errno);
    done += count;
  }
}

void Scratch::read(uint64_t offset, std::span<std::byte> buffer) const {
  if (!file_) {
    std::copy_n(memory_.data() + offset, buffer.size(), buffer.data());
    return;
  }
  const ssize_t count = pread(file_->get(), buffer.data(), buffer.size(), static_cast<off_t>(offset));
  if (count != std::ssize(buffer)) throw spool_failure(budgets_->spool_folder, count < 0 ? errno : EIO);
}

}  // namespace crowfly::sidecar::mount
