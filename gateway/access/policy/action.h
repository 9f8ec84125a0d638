#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <tuple>

namespace crowfly::gateway::access {

// All that a policy can allow or deny, by AWS's names without their s3:.
inline constexpr auto kActionNames = std::to_array<std::string_view>({"AbortMultipartUpload",
                                                                      "BypassGovernanceRetention",
                                                                      "CreateBucket",
                                                                      "DeleteBucket",
                                                                      "DeleteBucketPolicy",
                                                                      "DeleteBucketWebsite",
                                                                      "DeleteObject",
                                                                      "DeleteObjectTagging",
                                                                      "DeleteObjectVersion",
                                                                      "DeleteObjectVersionTagging",
                                                                      "GetAccelerateConfiguration",
                                                                      "GetBucketAcl",
                                                                      "GetBucketCORS",
                                                                      "GetBucketLocation",
                                                                      "GetBucketLogging",
                                                                      "GetBucketNotification",
                                                                      "GetBucketObjectLockConfiguration",
                                                                      "GetBucketOwnershipControls",
                                                                      "GetBucketPolicy",
                                                                      "GetBucketPolicyStatus",
                                                                      "GetBucketPublicAccessBlock",
                                                                      "GetBucketRequestPayment",
                                                                      "GetBucketTagging",
                                                                      "GetBucketVersioning",
                                                                      "GetBucketWebsite",
                                                                      "GetEncryptionConfiguration",
                                                                      "GetLifecycleConfiguration",
                                                                      "GetObject",
                                                                      "GetObjectAcl",
                                                                      "GetObjectAttributes",
                                                                      "GetObjectLegalHold",
                                                                      "GetObjectRetention",
                                                                      "GetObjectTagging",
                                                                      "GetObjectVersion",
                                                                      "GetObjectVersionAcl",
                                                                      "GetObjectVersionAttributes",
                                                                      "GetObjectVersionTagging",
                                                                      "GetReplicationConfiguration",
                                                                      "ListAllMyBuckets",
                                                                      "ListBucket",
                                                                      "ListBucketMultipartUploads",
                                                                      "ListBucketVersions",
                                                                      "ListMultipartUploadParts",
                                                                      "PutAccelerateConfiguration",
                                                                      "PutBucketAcl",
                                                                      "PutBucketCORS",
                                                                      "PutBucketLogging",
                                                                      "PutBucketNotification",
                                                                      "PutBucketObjectLockConfiguration",
                                                                      "PutBucketOwnershipControls",
                                                                      "PutBucketPolicy",
                                                                      "PutBucketPublicAccessBlock",
                                                                      "PutBucketRequestPayment",
                                                                      "PutBucketTagging",
                                                                      "PutBucketVersioning",
                                                                      "PutEncryptionConfiguration",
                                                                      "PutLifecycleConfiguration",
                                                                      "PutObject",
                                                                      "PutObjectAcl",
                                                                      "PutObjectLegalHold",
                                                                      "PutObjectRetention",
                                                                      "PutObjectTagging",
                                                                      "PutObjectVersionAcl",
                                                                      "PutObjectVersionTagging",
                                                                      "PutReplicationConfiguration"});

// Whether the resource of one of those is an object.
constexpr bool is_on_objects(std::string_view action) {
  const auto has = [action](std::string_view word) { return action.find(word) != action.npos; };
  return !has("Bucket") && (has("Object") || has("Multipart") || has("Governance"));
}

class Action {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor): a name that is not among them does not compile.
  consteval Action(const char* name) : index_(index_of(name)) { std::ignore = kActionNames.at(index_); }

  constexpr size_t index() const { return index_; }
  constexpr std::string_view name() const { return kActionNames[index_]; }
  constexpr bool operator==(const Action&) const = default;

  // What it is for a request that names a version: GetObjectVersionTagging for GetObjectTagging.
  constexpr Action on_a_version() const {
    constexpr std::string_view kObject = "Object";
    constexpr std::string_view kVersion = "Version";
    const size_t at = name().find(kObject);
    if (at == std::string_view::npos) return *this;
    const std::string_view start = name().substr(0, at + kObject.size());
    for (size_t index = 0; index < kActionNames.size(); ++index) {
      const std::string_view other = kActionNames[index];
      if (other.starts_with(start) && other.substr(start.size()).starts_with(kVersion) &&
          other.substr(start.size() + kVersion.size()) == name().substr(start.size())) {
        return Action(index);
      }
    }
    return *this;
  }

 private:
  constexpr explicit Action(size_t index) : index_(index) {}

  static constexpr size_t index_of(std::string_view name) {
    return std::ranges::find(kActionNames, name) - kActionNames.begin();
  }

  size_t index_;
};

}  // namespace crowfly::gateway::access
