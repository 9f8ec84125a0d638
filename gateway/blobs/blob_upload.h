#pragma once

#include <deque>
#include <vector>

#include "gateway/blobs/buffers.h"
#include "gateway/blobs/placed_blob.h"
#include "gateway/blobs/streams.h"
#include "gateway/space/arenas.h"

namespace crowfly::gateway {

// One blob on its way from a Source to the devices. Unless the blob is committed, abandon() must be awaited.
class BlobUpload {
 public:
  // `window` is how many buffers may be in flight.
  BlobUpload(Arenas& arenas, Buffers& buffers, size_t window, Demand demand, const engine::Share& share = {})
      : arenas_(arenas), buffers_(buffers), window_(window), demand_(std::move(demand)), share_(share) {}

  // These two come before receive().
  void set_key(std::string_view key) { key_ = key; }  // Without one, encrypted segments take ciphertext.
  // For a client's bytes, which come only once: it waits for retired space, and moves off devices that fail or hang.
  // Requires a key if it is encrypted.
  void persist(engine::Engine& engine) { engine_ = &engine; }

  // Segments double from the first, so that a client holds space in proportion to what it has sent, not to what it has
  // promised.
  Task<> receive(Source& source, uint64_t first_segment_bytes = 32 << 20);
  Task<NewBlob> flush();
  Task<> abandon();

 private:
  struct Write {
    uint64_t offset = 0;
    Buffers::Buffer buffer;
    Future<> done{};
  };

  Task<> send(uint64_t offset, Buffers::Buffer buffer, std::span<const layout::Tag> tags);
  Task<> extend();
  bool must_finish_oldest() const;
  Task<> finish_oldest();
  Task<> finish_oldest_or_move();
  Task<std::exception_ptr> fault_of(Future<> written);  // The engine's error, if it ends in one.
  Task<> wait_for_all();

  // In blob_upload_moves.cpp.
  void prepare_to_move();
  void keep(Write write);
  uint64_t bytes_only_on_devices() const;
  bool can_move_off(std::set<layout::DeviceId> devices) const;
  bool has_devices_besides(const std::set<layout::DeviceId>& devices) const;
  void close_stalled(const std::set<layout::DeviceId>& late);
  void shun(const std::set<layout::DeviceId>& failed);
  Task<> move(std::exception_ptr error);
  Task<> copy_salvaged();

  Arenas& arenas_;
  Buffers& buffers_;
  const size_t window_;
  Demand demand_;
  const engine::Share share_;
  std::string key_;
  engine::Engine* engine_ = nullptr;
  uint64_t size_ = 0;  // The most that it may be.
  uint64_t least_segment_bytes_ = 0;
  uint64_t received_ = 0;
  std::optional<layout::Instant> waits_until_;  // For space.
  std::unique_ptr<PlacedBlob> placed_;
  std::deque<Write> writes_;

  bool keeps_all_ = false;   // Of its bytes in memory, since no parity could give them back.
  std::vector<Write> kept_;  // Those that have been written.
  int moves_ = 0;
  std::unique_ptr<PlacedBlob> former_;  // During a move.
  uint64_t salvaged_bytes_ = 0;         // That must be read back from it.
  std::shared_ptr<void> listening_;
};

}  // namespace crowfly::gateway
