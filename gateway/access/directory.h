#pragma once

#include <memory>
#include <set>
#include <shared_mutex>
#include <unordered_map>

#include "gateway/access/decision.h"
#include "gateway/auth/keyring.h"
#include "gateway/catalog/access/access_catalog.h"

namespace crowfly::gateway::access {

// Keys and buckets, ready to be judged. It caches each until the catalog next changes who may do what, so that most
// requests need no look at the catalog for that, and none is judged by what is out of date. Any thread may call it.
class Directory {
 public:
  Directory(AccessCatalog& catalog, const Keyring& keyring, sigv4::AccessKey root_key, bool always_encrypts)
      : catalog_(catalog), keyring_(keyring), root_key_(std::move(root_key)), always_encrypts_(always_encrypts) {}

  Task<std::shared_ptr<const Caller>> caller(std::string access_key);  // Null if there is no such key.
  // Throws Error unless the token is that key's, and the key's parent is as it was. It may have expired.
  Task<std::shared_ptr<const Caller>> temporary_caller(std::string access_key, std::string token);
  Task<std::shared_ptr<const BucketAccess>> bucket(BucketName name);  // Throws Error if there is no such bucket.
  Task<> require_known(std::set<Policy::Principal> named);  // Refuses the policy that names one which is not there.

 private:
  template <class Entry>
  class Cache {
   public:
    std::shared_ptr<const Entry> find(const std::string& name, std::optional<uint64_t> access_version) const;
    void add(const std::string& name, std::optional<uint64_t> access_version, std::shared_ptr<const Entry> entry,
             size_t policy_bytes);

   private:
    mutable std::shared_mutex mutex_;
    uint64_t access_version_ = 0;
    size_t bytes_ = 0;
    std::unordered_map<std::string, std::shared_ptr<const Entry>> entries_;
  };

  std::shared_ptr<Caller> caller_of(const KeyHolder& holder) const;
  Task<bool> has_account(std::string name);  // By any of its names.

  AccessCatalog& catalog_;
  const Keyring& keyring_;
  const sigv4::AccessKey root_key_;
  const bool always_encrypts_;
  Cache<Caller> callers_;
  Cache<Caller> temporary_callers_;  // By their tokens.
  Cache<BucketAccess> buckets_;
};

}  // namespace crowfly::gateway::access
