#include "sidecar/peers/shared_cache.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <condition_variable>

#include "platform/error.h"
#include "platform/thread.h"

namespace crowfly::sidecar {

// The cache, as one key's engine sees it.
class SharedCache::KeysView final : public engine::ChunkCache {
 public:
  KeysView(NodeCache& cache, client::Context& context, PeerChooser* peers)
      : cache_(cache), origins_{context.devices.engine(), peers} {
    context.devices.use_cache(*this);
  }

  void fetch(const engine::StoredRead& read, engine::Done done) override {
    cache_.fetch(read, origins_, std::move(done));
  }
  void discard(const engine::ChunkRange& range) override { cache_.discard(range, origins_.peers); }

 private:
  NodeCache& cache_;
  const NodeCache::Origins origins_;
};

SharedCache::SharedCache(SharingOptions options, const Contexts& contexts, prometheus::Registry& registry)
    : options_(std::move(options)), registry_(registry), cache_(options_.cache, registry) {
  if (options_.socket != client::kNoSocket || options_.peer_listen) pools_.emplace(contexts);
  if (options_.peer_listen) listen_for_peers();
  for (const auto& context : contexts) views_.emplace_back(cache_, *context, peers_ ? &*peers_ : nullptr);
  if (options_.socket == client::kNoSocket) return;
  if (!options_.socket.empty()) {
    listen_at_path();
  } else if (listen_at_usual_name()) {
    addresses_.push_back("SDK at " + client::LocalSocket::usual(*pools_->cluster(), options_.admits_other_users).name);
  } else {
    // The name has the cluster's id, so it must wait for the gateway. Or another sidecar has it, and may end.
    late_listener_ = platform::start_thread("crowfly-listen", [this] {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      const std::stop_token stop = stop_.get_token();
      const auto is_over = [&] { return stop.stop_requested() || listen_at_usual_name(); };
      while (!std::condition_variable_any().wait_for(lock, stop, std::chrono::seconds(1), is_over)) continue;
    });
  }
}

SharedCache::~SharedCache() {
  stop_.request_stop();
  if (late_listener_.joinable()) late_listener_.join();
  std::error_code ignored;
  if (sdk_server_ && !options_.socket.empty()) std::filesystem::remove(options_.socket, ignored);
}

void SharedCache::listen_for_peers() try {
  const auto& [host, port] = *options_.peer_listen;
  platform::Endpoint own = platform::resolve(host, port, platform::Clock::now() + std::chrono::seconds(10)).front();
  platform::Descriptor listener = platform::listen_tcp(own);
  if (getsockname(listener.get(), own.address(), &own.length) != 0)
    platform::throw_system_error("cannot read its address");
  addresses_.push_back("peers at " + address_text(own));
  peer_server_.emplace(std::move(listener),
                       ChunkServer::Options{.binding = client::kPeerBinding, .threads = options_.threads}, cache_,
                       *pools_, registry_);
  peers_.emplace(options_.peers, own, options_.threads, *pools_, registry_);
} catch (const platform::Error& error) {
  throw platform::Error(fmt::format("--peer-listen {}: {}", options_.peer_listen->text(), error.what()));
}

void SharedCache::listen_at_path() try {
  const client::LocalSocket socket{options_.socket};
  const platform::Endpoint endpoint = socket.endpoint();
  // One that a killed sidecar left behind refuses connections.
  if (std::filesystem::is_socket(socket.name)) {
    const platform::Descriptor probe(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                                     "cannot make a socket");
    if (connect(probe.get(), platform::Endpoint(endpoint).address(), endpoint.length) != 0 && errno == ECONNREFUSED) {
      std::filesystem::remove(socket.name);
    }
  } else if (std::filesystem::exists(socket.name)) {
    throw platform::Error("it exists, and is no socket; give a path that is free");
  }
  platform::Descriptor listener = platform::listen_tcp(endpoint);
  if (options_.admits_other_users && chmod(socket.name.c_str(), 0666) != 0)
    platform::throw_system_error("cannot open it to others");
  serve_sdk(std::move(listener), socket);
  addresses_.push_back("SDK at " + socket.name);
} catch (const std::runtime_error& error) {
  throw platform::Error(fmt::format("--socket {}: {}", options_.socket, error.what()));
}

bool SharedCache::listen_at_usual_name() {
  const auto cluster = pools_->cluster();
  if (!cluster) return false;
  const auto socket = client::LocalSocket::usual(*cluster, options_.admits_other_users);
  try {
    serve_sdk(platform::listen_tcp(socket.endpoint()), socket);
    return true;
  } catch (const platform::Error& error) {
    if (!has_told_of_rival_.test_and_set())
      spdlog::info("the SDK will use whichever process has {}: {}", socket.name, error.what());
    return false;
  }
}

void SharedCache::serve_sdk(platform::Descriptor listener, const client::LocalSocket& socket) {
  const ChunkServer::Options options{socket.binding(), options_.admits_other_users, peers_ ? &*peers_ : nullptr,
                                     options_.threads};
  sdk_server_.emplace(std::move(listener), options, cache_, *pools_, registry_);
}

}  // namespace crowfly::sidecar
