#pragma once

#include <functional>
#include <string>

#include "gateway/cluster/enroller.h"
#include "gateway/cluster/epoch_keeper.h"
#include "gateway/monitoring/cluster_health.h"
#include "gateway/recovery/catalog_checker.h"
#include "gateway/recovery/journal_checker.h"
#include "gateway/recovery/snapshotter.h"
#include "gateway/repair/repairer.h"
#include "gateway/repair/rollback_detector.h"
#include "gateway/space/fencer.h"
#include "gateway/space/sweeper.h"
#include "gateway/startup.h"
#include "gateway/store/lifecycle_runner.h"
#include "gateway/store/store.h"

namespace crowfly::gateway {

// The parts that keep objects on the devices. Each may refer to those before it. Only the checker, the term's lease and
// the journal work by themselves: requests and the BackgroundTasks drive the rest. A new part, such as a reader of the
// catalog's changes or a rewriter of blobs, is a member here.
struct Storage {
  // It blocks. `ask_to_stop` is called if a gateway on a copy of the catalog takes the devices over.
  Storage(const Settings& settings, Startup& startup, Metrics& metrics, std::function<void()> ask_to_stop);

  // Gives the arenas back, and raises the epoch. Requires that no request or task is left. It blocks, and throws
  // std::runtime_error.
  void close();

  Catalog& catalog;
  const CatalogChecker checker;
  DeviceRegistry registry;
  Buffers buffers;
  engine::Engine engine;
  Arenas arenas;
  AnchorWriter anchors;
  TermLease term_lease;
  JournalWriter journal;
  JournalChecker journal_checker;
  ReadLeases leases;
  Sweeper sweeper;
  const Keyring keyring;
  BlobRepairer blob_repairer;
  Store store;
  LifecycleRunner lifecycle;
  Repairer repairer;
  Snapshotter snapshotter;
  std::string takeover;  // The evidence of one.
  EpochKeeper epochs;
  Fencer fencer;
  DeviceEvents device_events;
  Enroller enroller;
  RollbackDetector rollbacks;
  const ClusterHealth health;
};

}  // namespace crowfly::gateway
