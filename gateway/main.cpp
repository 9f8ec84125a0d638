// crowfly-gateway: serves until a signal comes.

#include <malloc.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "gateway/serve.h"
#include "layout/layout.h"
#include "sdk/fabric/os/process.h"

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
  const sigset_t stop_signals = fabric::prepare_server_process();
  std::signal(SIGPIPE, SIG_IGN);
  umask(S_IRWXG | S_IRWXO);
  spdlog::set_default_logger(spdlog::stderr_logger_mt("gateway"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
  spdlog::set_level(spdlog::level::from_str(settings.log_level));
  return stop_signals;
}

void serve_until_signalled(const Settings& settings) {
  const sigset_t stop_signals = prepare_process(settings);
  const auto wait_for_stop = [&stop_signals](const std::string& addresses) {
    std::printf("crowfly-gateway: serving %s\n", addresses.c_str());
    std::fflush(stdout);
    int signal = 0;
    sigwait(&stop_signals, &signal);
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
