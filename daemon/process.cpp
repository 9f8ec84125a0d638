#include "daemon/process.h"

#include <malloc.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <cstdio>

#include "layout/layout.h"
#include "platform/process.h"

namespace crowfly::daemon {
namespace {

// Left alone, glibc raises both limits to suit the largest block ever freed, such as repair's window, and then each of
// its many heaps keeps twice that much. A stripe unit of parity must still come from a heap: PUTs take them often.
void limit_idle_memory() {
  constexpr int kLargestHeapBlock = layout::kStripeUnitBytes + layout::kChunkBytes;
  mallopt(M_MMAP_THRESHOLD, kLargestHeapBlock);
  mallopt(M_TRIM_THRESHOLD, 2 * kLargestHeapBlock);
}

}  // namespace

Process::Process(const char* name, const LogSettings& log)
    : name_(name), stop_signals_(platform::prepare_server_process()) {
  limit_idle_memory();
  std::signal(SIGPIPE, SIG_IGN);
  umask(S_IRWXG | S_IRWXO);
  // Tools send it after renewing a certificate, which is noticed anyway. A terminal's hang-up must still end it.
  if (isatty(STDERR_FILENO) == 0) std::signal(SIGHUP, SIG_IGN);
  start_log(log);
}

void Process::wait_for_stop(const std::string& served) const {
  std::printf("%s: serving %s\n", name_, served.c_str());
  std::fflush(stdout);
  sd_notify(0, "READY=1");
  int signal = 0;
  sigwait(&stop_signals_, &signal);
  sd_notify(0, "STOPPING=1");
}

}  // namespace crowfly::daemon
