#pragma once

#include <string>

#include "sdk/client/context.h"

namespace crowfly::client {

// Drops a key's cached layouts when a call that may have changed the key ends, so that a client reads its own writes.
class ChangingKey {
 public:
  // The names must outlive it.
  ChangingKey(Context& context, const std::string& bucket, const std::string& key)
      : layouts_(context.layouts), bucket_(bucket), key_(key) {}
  ChangingKey(const ChangingKey&) = delete;
  ChangingKey& operator=(const ChangingKey&) = delete;
  ~ChangingKey() { layouts_.forget(bucket_, key_); }

 private:
  LeasedLayouts& layouts_;
  const std::string& bucket_;
  const std::string& key_;
};

}  // namespace crowfly::client
