// crowfly-simulation SEED: see docs/internals/simulation.md.

#include <sched.h>
#include <sqlite3.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "test/simulation/record.h"
#include "test/simulation/scenario.h"
#include "test/support/scratch_folder.h"

using namespace crowfly::simulation;

namespace {

// Only one thread runs at a time, and a turn passes fastest within a core.
void keep_to_one_core() {
  cpu_set_t cores{};
  CPU_SET(sched_getcpu(), &cores);
  sched_setaffinity(0, sizeof cores, &cores);
}

void seed_sqlite() {
  sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  sqlite3_vfs_find(nullptr)->xRandomness = [](sqlite3_vfs*, int count, char* bytes) {
    std::generate_n(bytes, count, [] { return static_cast<char>(random_below(256)); });
    return count;
  };
}

}  // namespace

int main(int argc, char** argv) try {
  uint64_t seed = 0;
  bool traces = false;
  std::vector<std::string> faults;
  CLI::App app("Runs Crowfly under faults, on a simulated clock, network and disks.");
  app.add_option("seed", seed, "Decides everything.")->required();
  app.add_option("--faults", faults, "Only these kinds, as the counters name them.")->delimiter(',');
  app.add_flag("--trace", traces, "Print each call, fault and log line.");
  CLI11_PARSE(app, argc, argv);

  const crowfly::test::ScratchFolder folder;
  keep_to_one_core();
  begin(seed);
  seed_sqlite();
  begin_record(traces, folder.path());
  Scenario scenario(folder.path());
  try {
    scenario.run(faults);
  } catch (const std::exception& error) {
    fail("unexpected error", error.what());
  }
  pass();
} catch (const std::exception& error) {
  std::fprintf(stderr, "crowfly-simulation: %s\n", error.what());
  return 2;
}
