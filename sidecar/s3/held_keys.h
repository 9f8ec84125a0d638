#pragma once

#include <condition_variable>
#include <list>
#include <thread>

#include "http/auth/authenticate.h"
#include "sdk/client/context.h"

namespace crowfly::sidecar::s3 {

// A key that the sidecar holds, as it was at one moment.
struct HeldKey {
  client::Context& context;
  size_t number = 0;
  Credentials credentials;
  std::atomic<bool>& has_devices;  // Whether the context's list has been fetched, so that asking for it cannot block.

  // A request of the sidecar's own, ready to send.
  std::string signed_request(const client::Endpoint& endpoint, std::string_view method, const std::string& path,
                             const http::Fields& query, client::Headers headers, std::string_view body = {}) const;
};

// Whoever signed a request with a key that the sidecar holds.
struct Caller {
  std::shared_ptr<const HeldKey> key;
  http::Target target;
  http::Signature signature;
};

// Follows keys as they rotate, on a thread for each, since fetching one may take long. Any thread may call it.
class HeldKeys {
 public:
  explicit HeldKeys(const std::vector<std::shared_ptr<client::Context>>& contexts);

  // The result points into the request.
  std::optional<Caller> caller_of(const http::Request& request) const;

 private:
  struct Follower {
    std::shared_ptr<client::Context> context;
    std::atomic<bool> has_devices = false;
    std::jthread thread;
  };

  void follow(Follower& follower, size_t number, const std::stop_token& stop);
  std::shared_ptr<const HeldKey> find(std::string_view access_key, std::string_view session_token) const;

  mutable std::mutex mutex_;
  std::condition_variable tried_;
  size_t untried_;
  std::vector<std::shared_ptr<const HeldKey>> keys_;  // Null for one that cannot be had now.
  std::list<Follower> followers_;                     // Last, since their threads use the rest.
};

}  // namespace crowfly::sidecar::s3
