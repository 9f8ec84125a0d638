// crowfly-gateway: serves until a signal comes.

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>
#include <functional>

#include "daemon/process.h"
#include "gateway/serve.h"

namespace crowfly::gateway {
namespace {

void serve_until_signalled(const Settings& settings) {
  const daemon::Process process("crowfly-gateway", settings.log);
  if (const std::string data = settings.data; data.starts_with('~') || data.starts_with('$')) {
    spdlog::warn("the data folder is {}, since a folder of that very name is in use; give --data that whole path",
                 std::filesystem::absolute(settings.data).string());
  }
  serve(settings, {std::bind_front(&daemon::Process::wait_for_stop, &process), [] { kill(getpid(), SIGTERM); }});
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
