#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace crowfly::target {

enum class Access { none, read, write };

// A subsystem with one namespace, whose id is 1.
struct Subsystem {
  std::string nqn;
  std::filesystem::path file;  // Exists, at its full size. Whoever starts the target holds its lock.
  uint32_t block_bytes = 4096;
};

struct Options {
  std::string host = "127.0.0.1";
  uint16_t port = 0;  // 0 picks a free one.
  std::vector<Subsystem> subsystems;
  uint64_t rate_bytes_per_second = 0;  // 0 for no limit.
  // What a host may do, asked once for each new controller. Called from any thread. If empty, every host may write.
  std::function<Access(std::string_view host_nqn, std::string_view subsystem_nqn)> admit;
  // Each has a thread, and a controller takes at least two. One too many is closed at once.
  uint32_t max_connections = 1024;
  // From accepting a connection to its successful Connect command.
  std::chrono::milliseconds handshake_timeout{10'000};
  // Told why a connection was refused or dropped, or a sync failed. Called from any thread.
  std::function<void(std::string_view message)> report = [](std::string_view) {};
};

// A software NVMe/TCP target. It serves on threads of its own from construction to destruction.
class Target {
 public:
  // Throws std::runtime_error if it cannot open a file or listen.
  explicit Target(Options options);
  ~Target();

  uint16_t port() const;

 private:
  class Server;
  std::unique_ptr<Server> server_;
};

}  // namespace crowfly::target
