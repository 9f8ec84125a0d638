// crowfly-sidecar: serves until a signal comes.

#include <cstdio>

#include "daemon/process.h"
#include "sidecar/serve.h"

int main(int argc, char** argv) try {
  if (const auto settings = crowfly::sidecar::read_settings(argc, argv)) {
    const crowfly::daemon::Process process("crowfly-sidecar", settings->log);
    crowfly::sidecar::serve(*settings, process);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "crowfly-sidecar: %s\n", error.what());
  return 1;
}
