#pragma once

#include <string>

#include "sdk/client/context.h"

namespace crowfly::client {

// Drops a key's cached layouts when a call that may have changed the key ends, so that a client reads its own writes.
class ChangingKey {
 public:
  // The names must outlive it.
  ChangingKey(Context& context, const std::string& bucket, const std::string& key)
      : snapshots_(context.snapshots), bucket_(bucket), key_(key) {}
  ChangingKey(const ChangingKey&) = delete;
  ChangingKey& operator=(const ChangingKey&) = delete;
  ~ChangingKey() { snapshots_.forget(bucket_, key_); }

 private:
  Snapshots& snapshots_;
  const std::string& bucket_;
  const std::string& key_;
};

}  // namespace crowfly::client
