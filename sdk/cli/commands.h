#pragma once

// The subcommands. Each throws when it cannot go on, and tells the console of failures that it goes on from.

#include <chrono>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "crowfly/client.h"
#include "sdk/cli/console.h"
#include "sdk/cli/filters.h"

namespace crowfly::cli {

// The command line asks for something that makes no sense.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A server other than the command's own, if it has an endpoint.
struct OtherServer {
  std::string endpoint;
  std::string profile;
  std::string region;
  std::string ca_bundle;
};

struct TransferOptions {
  enum class Command { copy, move, sync };

  bool verifies() const { return command != Command::copy; }
  bool copies_on_server() const;
  // They take the place of all the original's.
  std::optional<Attributes> given_attributes() const {
    return attributes.content_type.empty() && attributes.metadata.empty() ? std::nullopt : std::optional(attributes);
  }

  Command command = Command::copy;
  std::string source;
  std::string destination;
  bool recursive = false;
  unsigned jobs = 0;
  Filters filters;
  bool is_dry_run = false;

  // Of cp and mv.
  Attributes attributes;
  Encryption encryption;            // Of what it makes in S3; a download is read with its key.
  std::string source_customer_key;  // For a copy within S3.
  // Of cp.
  std::optional<uint64_t> size;  // Of standard input.
  std::string version_id;        // Of the source.
  // Of mv and sync.
  OtherServer source_server;
  OtherServer destination_server;
  bool leaves_tags = false;
  bool ignores_etags = false;
  bool allows_unencrypted = false;
  // Of sync.
  std::string split = "1/1";
  bool compares_bytes = false;
  bool overwrites = false;
  bool deletes = false;
};
void transfer(const Config& config, Console& console, TransferOptions options);

struct CatOptions {
  std::vector<std::string> urls;
  uint64_t offset = 0;
  std::optional<uint64_t> length;
  std::string version_id;
  std::string customer_key;
};
void cat(const Client& client, const CatOptions& options);

struct StatOptions {
  std::string url;
  std::string version_id;
  std::string customer_key;
};
void show_object(const Client& client, Console& console, const StatOptions& options);

struct DiskUsageOptions {
  std::string url;
  unsigned depth = 0;
  bool counts_versions = false;
  Filters filters;
};
void show_disk_usage(const Client& client, Console& console, const DiskUsageOptions& options);

void presign(const Client& client, Console& console, const std::string& url, PresignRequest request);

void list(const Client& client, Console& console, const std::string& url, bool recursive);
void list_versions(const Client& client, Console& console, const std::string& url, bool recursive);

struct RemoveOptions {
  std::string url;
  bool recursive = false;
  std::string version_id;
  bool bypass_governance = false;
  Filters filters;
  bool is_dry_run = false;
};
void remove(const Client& client, Console& console, const RemoveOptions& options);

void make_bucket(const Client& client, Console& console, const std::string& url);
void remove_bucket(const Client& client, Console& console, const std::string& url, bool force);

void show_layout(const Client& client, Console& console, const std::string& url, const std::string& version_id);
void show_status(const Client& client, Console& console);
void doctor(const Config& config, Console& console);

struct ReleaseOptions {
  std::vector<std::string> reservations;
  ReleaseQuarantineRequest request;  // For each of them.
};
void show_quarantine(const Client& client, Console& console);
void release_quarantine(const Client& client, Console& console, const ReleaseOptions& options);

struct CheckOptions {
  bool data = false;
  unsigned jobs = 4;
};
void check(const Client& client, Console& console, const CheckOptions& options);

// With no setting it only shows the bucket's.
void redundancy(const Client& client, Console& console, const std::string& url, const std::string& setting);
void change_device(const Client& client, Console& console, uint32_t device, DeviceAction action);
void add_device(const Client& client, Console& console, const AddDeviceRequest& request);
void begin_scrub(const Client& client, Console& console);
void show_lost(const Client& client, Console& console);
void take_snapshot(const Client& client, Console& console);
void back_up(const Client& client, Console& console, const std::string& file);
void move_catalog(const Client& client, Console& console, const std::string& url);
void resume(const Client& client, Console& console, bool writers_are_gone);
// Parts of the status.
std::vector<std::string> catalog_lines(const ClusterStatus& status);
std::string redundancy_text(const RedundancyStatus& status);
std::vector<std::string> repair_lines(const RepairStatus& repair);

// An empty `host_nqn` stands for one made from the machine's name. The group, if there is one, may read the devices.
void attach(const Client& client, Console& console, const std::string& host_nqn, const std::string& group_name);
void detach(const Client& client, Console& console, const std::string& host_nqn);

struct BenchOptions {
  std::string work;  // "get", "put" or "list".
  std::string url;
  std::optional<uint64_t> size;
  std::optional<unsigned> concurrency;
  std::optional<unsigned> objects;
  std::chrono::milliseconds duration{10'000};
  bool existing = false;
  unsigned batch = 0;  // Objects to move at once. A get takes their layouts from the listing.
};
void bench(const Client& client, Console& console, const BenchOptions& options);

}  // namespace crowfly::cli
