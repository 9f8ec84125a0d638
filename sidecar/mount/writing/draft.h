#pragma once

#include "sidecar/mount/bucket.h"
#include "sidecar/mount/writing/scratch.h"
#include "sidecar/mount/writing/stream.h"

namespace crowfly::sidecar::mount {

// A file's next version, which nobody outside this mount can see. It is four runs, any of which may be empty:
//
//   the start of the base version | a stream to the devices | scratch bytes | zeros
//
// One thread at a time may use it. After an error from a call that changes it, it may only be destroyed.
class Draft {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void read_base(uint64_t offset, std::span<std::byte> buffer, const Call& call) = 0;
    // With its conditions. Nothing if the file has no name any more.
    virtual std::optional<PutRequest> destination(bool appends, const Call& call) = 0;
  };

  Draft(const Bucket& bucket, Budgets& budgets, Owner& owner, uint64_t base_size)
      : bucket_(bucket), budgets_(budgets), owner_(owner), base_size_(base_size), kept_(base_size), size_(base_size) {}

  uint64_t size() const { return size_; }
  uint64_t kept() const { return kept_; }  // So many bytes are the base's.
  bool can_append() const { return kept_ > 0 && kept_ == base_size_; }
  bool is_streaming() const { return stream_ != nullptr; }

  void write(uint64_t offset, std::span<const std::byte> bytes, Call& call);
  void resize(uint64_t size, Call& call);
  void read(uint64_t offset, std::span<std::byte> buffer, const Call& call);  // Requires a range within its size.
  // Returns the new ETag, or nothing if it is the same as the base. Requires a destination.
  std::optional<std::string> commit(Call& call);

 private:
  uint64_t scratch_start() const { return kept_ + (stream_ ? stream_->size() : 0); }
  uint64_t zeros_start() const { return scratch_start() + scratch_.size(); }

  void try_to_stream(Call& call);
  void drain_scratch(Call& call);
  void take_back(uint64_t from, uint64_t to, Call& call);
  PutResult send(bool appends, Call& call);
  PutResult upload(PutRequest request, Call& call);

  const Bucket& bucket_;
  Budgets& budgets_;
  Owner& owner_;
  const uint64_t base_size_;
  uint64_t kept_;
  std::unique_ptr<Stream> stream_;
  Scratch scratch_{budgets_};
  uint64_t size_;
  bool is_in_order_ = true;
  uint64_t next_try_ = kBlockBytes;  // So many scratch bytes are worth a stream.
};

}  // namespace crowfly::sidecar::mount
