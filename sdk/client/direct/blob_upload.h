#pragma once

#include <deque>
#include <future>
#include <vector>

#include "sdk/client/direct/reserved_space.h"
#include "sdk/client/transfer/upload.h"

namespace crowfly::client {

struct PartOf {
  std::string upload_id;  // Empty for a whole object.
  unsigned part_number = 0;
};

// One blob: reserve, record controllers, write, flush, commit; or else release.
class BlobUpload : public Upload {
 public:
  // Reserves, and connects to the devices. Throws FallbackNeeded if the direct path is closed.
  static std::unique_ptr<BlobUpload> open(Context& context, const PutRequest& request, const PartOf& part);
  ~BlobUpload() override;

  void write(std::span<const std::byte> bytes) override;
  uint64_t released(uint64_t wanted) override;
  PutResult commit() override;
  // With `checksum`, if that is given, in place of the CRC32C.
  Part commit_part(std::optional<layout::Checksum> checksum = {});
  // Bytes that are not committed yet, verified. Requires a range within the whole MiBs that have been written.
  void read_back(uint64_t offset, std::span<std::byte> buffer);

  // For the body of somebody else's PUT, with its `headers` and a known size. It tries once, and does not wait for
  // room.
  static std::unique_ptr<BlobUpload> open_relayed(Context& context, const PutRequest& request, const PartOf& part,
                                                  Headers headers);
  // Writes without a copy, and waits. Requires whole chunks, but for the blob's end.
  void write_chunks(std::span<const std::byte> bytes);
  // What such a write holds in memory besides, for parity and encryption.
  size_t overhead_bytes(size_t write_bytes) const;
  PutResult commit_relayed(layout::Checksum checksum, std::string md5);

 private:
  struct Write {
    uint64_t offset = 0;
    std::span<const std::byte> bytes;
    std::vector<std::byte> copy;  // Owns them, unless they are the caller's.
    std::future<void> done;
  };

  BlobUpload(Context& context, const PutRequest& request, PartOf part);

  void reserve_first_step();
  void reserve(uint64_t bytes, Need need, unsigned attempts = 0);
  void grow(uint64_t needed);
  void adopt(protocol::Grant grant);
  void send(std::span<const std::byte> bytes, std::vector<std::byte> copy = {});
  void send_tail();
  void await_oldest();
  std::future<void> start_write(uint64_t offset, std::span<const std::byte> bytes);
  void await_all() const;
  bool carry_over(const Error& error);
  void copy_from(ReservedSpace& old, uint64_t bytes);

  Context& context_;
  const PutRequest request_;
  const PartOf part_;
  const RetryOptions retry_;
  const std::string subject_;
  std::unique_ptr<ReservedSpace> space_;
  uint64_t sent_ = 0;
  std::vector<std::byte> tail_;  // Bytes after `sent_` that do not yet make a whole unit.
  std::deque<Write> in_flight_;
  std::optional<layout::Checksum> checksum_;
  Headers relayed_headers_;
  std::string md5_;
  uint64_t chunk_bytes_ = 1;  // These two are the largest of any segment.
  uint64_t parity_bytes_ = 0;
};

}  // namespace crowfly::client
