#pragma once

// The real gateway, and clients of it whose requests the test can see and spoil.

#include <sys/types.h>

#include <map>
#include <mutex>

#include "test/sdk/client/driven.h"
#include "test/support/bytes.h"
#include "test/support/scratch_folder.h"

namespace crowfly::test {

using Bytes = std::vector<std::byte>;

class Tap : public client::Http {
 public:
  explicit Tap(const Config& config)
      : real_(client::make_http(client::Endpoint::parse_list(config.endpoint), config)) {}

  HttpReply send(const HttpRequest& request) override;

  // A route is the last part of a target: "commit", or a key.
  int count(const std::string& route) const;
  // Runs once, after the gateway has answered the next such request. It may change the reply, or throw.
  void after_next(const std::string& route, std::function<void(HttpReply&)> action);
  void lose_next_reply(const std::string& route);
  std::atomic<bool> unplugged = false;

 private:
  const std::unique_ptr<client::Http> real_;
  mutable std::mutex mutex_;
  std::map<std::string, int> counts_;
  std::multimap<std::string, std::function<void(HttpReply&)>> actions_;
};

struct Tapped {
  std::shared_ptr<Tap> tap;
  std::shared_ptr<client::Context> context;
  Client s3;
};

// One of the real servers, from when it has printed its URL. It must stop cleanly.
class ServerProcess {
 public:
  explicit ServerProcess(std::vector<std::string> arguments);
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;
  ~ServerProcess();

  const std::string& url() const { return url_; }
  void freeze() const;
  void thaw() const;

 private:
  pid_t process_ = -1;
  std::string url_;
};

// It has a bucket named "bucket", and unless it is given a target, an embedded device.
class GatewayProcess {
 public:
  explicit GatewayProcess(std::string lease = "30s", std::string size = "512MiB", std::string target = {});

  void restart();
  const ServerProcess& process() const { return *process_; }
  Tapped connect(Config config = {}, client::Dependencies dependencies = {}) const;
  Client client(Path path) const { return connect({.path = path}).s3; }

  DeviceStatus space() const { return client(Path::gateway).status().devices.at(0); }
  uint64_t payload_bytes() const { return client(Path::gateway).status().payload_bytes; }
  std::filesystem::path device_file() const { return folder_.path() / "device.img"; }

 private:
  void start();

  const ScratchFolder folder_;
  const std::string lease_;
  const std::string size_;
  const std::string target_;
  std::string address_ = "127.0.0.1:0";
  std::optional<ServerProcess> process_;
};

void wait_until(const std::function<bool()>& condition);

// Whether the object is exactly these bytes.
bool holds(const Client& s3, const std::string& key, std::span<const std::byte> bytes);
bool same(std::span<const std::byte> a, std::span<const std::byte> b);

}  // namespace crowfly::test
