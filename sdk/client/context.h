#pragma once

#include <atomic>
#include <memory>

#include "crowfly/config.h"
#include "sdk/client/direct/leased_layouts.h"
#include "sdk/client/direct/reservations.h"
#include "sdk/client/task_pool.h"

namespace crowfly::client {

// A client's way to the world, which tests replace.
struct Dependencies {
  std::shared_ptr<Http> http;    // Null for the configured endpoints.
  std::shared_ptr<Clock> clock;  // Null for the system's.
  bool renews_in_background = true;
};

// The parts of one client, each after those that it uses.
struct Context {
  // Throws Error if the configuration is not valid.
  explicit Context(Config settings, Dependencies dependencies = {});

  const Config config;
  const std::shared_ptr<Clock> clock;
  const std::shared_ptr<Http> http;
  Diagnostics diagnostics;
  Service service;
  Fallbacks fallbacks;
  Devices devices;
  LeasedLayouts layouts;
  Reservations reservations;
  TaskPool tasks;
  TaskPool gpu_reads;  // Apart, since each may wait for tasks.
  // Anything larger is written as a multipart upload.
  uint64_t max_blob_bytes = layout::kMaxBlobBytes;
  std::atomic<uint64_t> prefetch_room = config.prefetch_bytes;
};

}  // namespace crowfly::client
