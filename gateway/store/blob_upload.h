#pragma once

#include <deque>
#include <vector>

#include "gateway/space/arenas.h"
#include "gateway/store/buffers.h"
#include "gateway/store/streams.h"
#include "sdk/engine/blob_writer.h"

namespace crowfly::gateway {

// One blob on its way from a Source to the devices. Unless the blob is committed, abandon() must be awaited.
class BlobUpload {
 public:
  // `window` is how many buffers may be in flight.
  BlobUpload(Arenas& arenas, Buffers& buffers, size_t window, Demand demand, const engine::Share& share = {})
      : arenas_(arenas),
        buffers_(buffers),
        window_(window),
        demand_(std::move(demand)),
        share_(share),
        writer_({}, share) {}

  void set_key(std::string_view key) { writer_.set_key(key); }  // Without one, encrypted segments take ciphertext.

  // Segments double from the first, so that a client holds space in proportion to what it has sent, not to what it has
  // promised.
  Task<> receive(Source& source, uint64_t first_segment_bytes = 32 << 20);
  Task<NewBlob> flush();
  Task<> abandon();

 private:
  struct Write {
    Buffers::Buffer buffer;
    Future<> done;
  };

  Task<> extend(uint64_t size, uint64_t least_bytes);
  Task<> finish_oldest();
  Task<> wait_for(Future<> written);
  Task<> give_back_tail();

  Arenas& arenas_;
  Buffers& buffers_;
  const size_t window_;
  const Demand demand_;
  const engine::Share share_;
  engine::BlobWriter writer_;
  std::vector<Placement> placements_;
  size_t shards_ = 0;
  uint64_t received_ = 0;
  std::deque<Write> writes_;
};

}  // namespace crowfly::gateway
