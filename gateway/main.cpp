// crowfly-gateway: serves until a signal comes.

#include <malloc.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <csignal>

#include "gateway/monitoring/log.h"
#include "gateway/serve.h"
#include "layout/layout.h"
#include "platform/process.h"

namespace crowfly::gateway {
namespace {

// Left alone, glibc raises both limits to suit the largest block ever freed, such as repair's window, and then each of
// its many heaps keeps twice that much. A stripe unit of parity must still come from a heap: PUTs take them often.
void limit_idle_memory() {
  constexpr int kLargestHeapBlock = layout::kStripeUnitBytes + layout::kChunkBytes;
  mallopt(M_MMAP_THRESHOLD, kLargestHeapBlock);
  mallopt(M_TRIM_THRESHOLD, 2 * kLargestHeapBlock);
}

sigset_t prepare_process(const Settings& settings) {
  limit_idle_memory();
  const sigset_t stop_signals = platform::prepare_server_process();
  std::signal(SIGPIPE, SIG_IGN);
  umask(S_IRWXG | S_IRWXO);
  // Tools send it after renewing a certificate, which is noticed anyway. A terminal's hang-up must still end it.
  if (isatty(STDERR_FILENO) == 0) std::signal(SIGHUP, SIG_IGN);
  start_log(settings.log_level, settings.logs_json);
  return stop_signals;
}

void serve_until_signalled(const Settings& settings) {
  const sigset_t stop_signals = prepare_process(settings);
  if (const std::string data = settings.data; data.starts_with('~') || data.starts_with('$')) {
    spdlog::warn("the data folder is {}, since a folder of that very name is in use; give --data that whole path",
                 std::filesystem::absolute(settings.data).string());
  }
  const auto wait_for_stop = [&stop_signals](const std::string& addresses) {
    std::printf("crowfly-gateway: serving %s\n", addresses.c_str());
    std::fflush(stdout);
    sd_notify(0, "READY=1");
    int signal = 0;
    sigwait(&stop_signals, &signal);
    sd_notify(0, "STOPPING=1");
  };
  serve(settings, {wait_for_stop, [] { kill(getpid(), SIGTERM); }});
}

}  // namespace
}  // namespace crowfly::gateway

int main(int argc, char** argv) try {
  if (const auto settings = crowfly::gateway::read_settings(argc, argv))
    crowfly::gateway::serve_until_signalled(*settings);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "crowfly-gateway: %s\n", error.what());
  return 1;
}
