#pragma once

#include <deque>

#include "sdk/client/gpu/copier.h"
#include "sdk/client/transfer/upload.h"

namespace crowfly::client {

// Writes GPU memory through stages. While one is filled, the writes of the others are in flight.
class GpuWrite {
 public:
  // Refuses a bad address, and waits for the source's stream.
  GpuWrite(ConstGpuSpan source, std::stop_token stop);

  // Appends all of it to an upload that has `offset` bytes so far. After an error the upload may still be reading
  // stages, so it must be destroyed before this is, or is used for another.
  void append_to(Upload& upload, uint64_t offset, const Progress& progress);

 private:
  struct Flight {
    StagePool::Held stage;
    uint64_t end = 0;  // In the object.
  };

  StagePool::Held take_stage(Upload& upload);
  void finish_oldest(Upload& upload);

  const std::stop_token stop_;
  GpuCopier copier_;
  GpuMemory source_;
  std::deque<Flight> flights_;
};

}  // namespace crowfly::client
