// crowfly-sidecar: serves until a signal comes.

#include <malloc.h>

#include <cstdio>

#include "daemon/process.h"
#include "sidecar/serve.h"

int main(int argc, char** argv) try {
  // What one arena has freed is of no use to another, so with one for each thread the bound on memory would not hold.
  mallopt(M_ARENA_MAX, 2);
  if (const auto settings = crowfly::sidecar::read_settings(argc, argv)) {
    const crowfly::daemon::Process process("crowfly-sidecar", settings->log);
    crowfly::sidecar::serve(*settings, process);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "crowfly-sidecar: %s\n", error.what());
  return 1;
}
