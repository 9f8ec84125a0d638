#pragma once

#include <optional>
#include <span>

#include "sdk/cli/transfer/origin.h"
#include "sdk/cli/transfer/report.h"
#include "sdk/cli/transfer/source.h"

namespace crowfly::cli {

// What has a copy's name already.
struct Existing {
  uint64_t size = 0;
  std::string etag{};  // For a file, something else that every write changes.
  std::string mark{};
  std::string version_id{};
  Attributes attributes{};
  bool is_encrypted = false;
  bool has_customer_key = false;  // Then only its size and ETag are known.
  std::string checksum{};         // Of a marked file as it was written, in hex.
};

// One original, on its way.
struct Copy {
  Original original;
  std::string name;  // At the destination.
  Description description{};
  std::string mark{};
  Conditions conditions{};
  bool replaces_encrypted = false;
  bool drops_storage_class = false;  // Since the destination refused it.
  std::shared_ptr<void> claim{};     // On its name, until the copy is over.

  std::optional<Reading> reading{};
  std::optional<Stored> stored{};
};

// What a transfer copies to. Any thread may call it.
class TransferDestination {
 public:
  virtual ~TransferDestination() = default;

  virtual std::string url_of(const std::string& name) const = 0;
  // False for a folder marker that has no counterpart here. Throws Error for a name that cannot be stored.
  virtual bool takes(const Copy& copy) const = 0;
  // Before a copy that is to be verified. Throws Error if it would harm an object of another name, or be hidden by one.
  virtual void claim_name(Copy& /*copy*/) {}
  virtual bool needs_descriptions() const = 0;

  virtual std::optional<Existing> find(const Copy& copy, const Origin& origin) = 0;
  // Whether what has a mark is still as it was written.
  virtual bool is_intact(const Copy& /*copy*/, const Existing& /*existing*/) { return true; }
  virtual bool is_described_alike(const Copy& copy, const Existing& existing) = 0;
  virtual bool has_bytes(const Copy& copy, const Existing& existing, const layout::Checksum& checksum) = 0;

  // Small copies go faster in groups of so many.
  virtual size_t group_size() const { return 1; }
  // Stores those that it can. It leaves the others for store(), which will say what is wrong.
  virtual void store_together(std::span<Copy> /*copies*/) {}
  // A condition that fails is an Error with the status 412.
  virtual void store(Copy& copy) = 0;
  // Throws Error unless what was stored is durable and right, and then leaves no wrong copy.
  virtual void verify(Copy& copy) = 0;

  // What the filters admit. It throws at the first error.
  virtual void list(const std::function<void(Original)>& visit) = 0;
  virtual void remove(const Original& listed) = 0;  // Unless it has changed since.
};

inline bool is_lost_race(const Error& error) { return error.http_status() == 412; }

inline Error changed_since_listed(const std::string& url) {
  return {ErrorKind::service, url + ": it was written during the run, and was not deleted", "DestinationChanged"};
}

std::unique_ptr<TransferDestination> folder_destination(const Run& run, TransferSource& source);
std::unique_ptr<TransferDestination> bucket_destination(const Run& run, TransferSource& source,
                                                        std::shared_ptr<client::Context> context);

}  // namespace crowfly::cli
