#pragma once

#include <mutex>
#include <vector>

#include "sdk/fabric/block/lane.h"
#include "target/volume.h"

namespace crowfly::target {

// Runs one connection's Flushes on another thread, so that its reads and writes go on while the disk syncs.
class Flusher {
 public:
  struct Ended {
    uint16_t command_id = 0;
    nvme::Status status = 0;
  };

  explicit Flusher(Volume& volume) : volume_(volume) {}

  // Throws std::system_error if it cannot start its thread.
  void add(uint16_t command_id);
  size_t unanswered() const { return unanswered_; }

  // Readable while take_ended() has something to give.
  int descriptor() const { return flag_.descriptor(); }
  std::vector<Ended> take_ended();

 private:
  void run();

  Volume& volume_;
  size_t unanswered_ = 0;
  std::mutex mutex_;  // Guards the next three.
  std::vector<uint16_t> waiting_;
  std::vector<Ended> ended_;
  platform::Flag flag_;
  fabric::Lane lane_{{.name = "crowfly-sync"}, [this](std::span<const fabric::Command>) { run(); }};
};

}  // namespace crowfly::target
