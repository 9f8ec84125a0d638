#include <fmt/core.h>

#include <atomic>

#include "sdk/cli/commands.h"
#include "sdk/cli/format.h"
#include "sdk/cli/jobs.h"
#include "sdk/cli/location.h"

namespace crowfly::cli {
namespace {

// Since it was listed.
bool was_deleted(const Error& error) {
  return error.code() == "NoSuchKey" || error.code() == "NoSuchVersion" || error.code() == "NoSuchBucket";
}

class Check {
 public:
  Check(const Client& client, Console& console) : client_(client), console_(console) {}

  void run(const CheckOptions& options) {
    const CatalogCheck catalog = client_.check_catalog([this](const std::string& problem) { name(problem, {}); });
    std::string summary = fmt::format("checked {} extents and {} blobs", catalog.extents, catalog.blobs);
    Record record;
    record.count("extents", catalog.extents).count("blobs", catalog.blobs);
    if (options.data) {
      read_all(options.jobs);
      summary += fmt::format(", and read {} objects, {}", objects_.load(), size_text(bytes_));
      record.count("objects", objects_).count("bytes", bytes_);
      if (unverified_ > 0) {
        summary += fmt::format(", but not the parity or copies of {}", unverified_.load());
        record.count("unverified_objects", unverified_);
      }
    }
    console_.answer({summary + (problems_ == 0 ? ": no problems" : "")}, record.count("problems", problems_));
    if (problems_ > 0) throw Error(ErrorKind::corrupt, fmt::format("found {} problem(s)", problems_.load()));
  }

 private:
  void name(const std::string& problem, Record record) {
    ++problems_;
    console_.answer({problem}, record.text("problem", problem));
  }

  void read_all(unsigned threads) {
    Jobs jobs(threads);
    for (const Bucket& bucket : client_.list_buckets()) {
      try {
        for_each_version_page(client_, {bucket.name}, [&](const ListVersionsResult& page) {
          for (const ListedVersion& version : page.versions) {
            if (!version.delete_marker) jobs.add([this, name = bucket.name, version] { read(name, version); });
          }
        });
      } catch (const Error& error) {
        if (!was_deleted(error)) throw;
      }
    }
    jobs.finish();
  }

  void read(const std::string& bucket, const ListedVersion& version, bool is_retry = false) try {
    const Sink discard = [this](std::span<const std::byte> bytes) { console_.advance(std::ssize(bytes), {}); };
    bytes_ +=
        client_.get_object({.bucket = bucket, .key = version.key, .version_id = version.version_id}, discard).bytes;
    verify_redundancy(bucket, version);
    ++objects_;
  } catch (const Error& error) {
    if (was_deleted(error)) return;
    // Only its customer's key can read it. A scrub checks its blocks.
    if (error.code() == "InvalidRequest" && std::string_view(error.what()).find("SSE-C") != std::string_view::npos)
      return;
    // Its blocks were reused in mid-read. Asking again tells whether it is gone.
    if (error.kind() == ErrorKind::expired && !is_retry) return read(bucket, version, /*is_retry=*/true);
    // This throws if the trouble is with the gateway or the key, and so says nothing of the object.
    client_.list_buckets();
    const std::string url = Location{bucket, version.key}.url();
    name(fmt::format("{} (version {}) cannot be read: {}", url, version.version_id, error.what()),
         Record().text("url", url).text("version_id", version.version_id));
  }

  void verify_redundancy(const std::string& bucket, const ListedVersion& version) try {
    if (is_fabric_failing_) {
      ++unverified_;
      return;
    }
    client_.verify_redundancy({.bucket = bucket, .key = version.key, .version_id = version.version_id});
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::corrupt) {
      const std::string url = Location{bucket, version.key}.url();
      return name(fmt::format("{} (version {}) lacks its redundancy, and repair has been told: {}", url,
                              version.version_id, error.what()),
                  Record().text("url", url).text("version_id", version.version_id));
    }
    if (error.kind() != ErrorKind::device && error.kind() != ErrorKind::no_direct_path) throw;
    // Each later object would wait for that device too.
    if (error.kind() == ErrorKind::device) is_fabric_failing_ = true;
    if (unverified_++ > 0) return;
    console_.warn(
        fmt::format("cannot check all parity and copies from here, but crowfly admin scrub can: {}", error.what()));
  }

  const Client& client_;
  Console& console_;
  std::atomic<uint64_t> problems_ = 0;
  std::atomic<uint64_t> objects_ = 0;
  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<uint64_t> unverified_ = 0;
  std::atomic<bool> is_fabric_failing_ = false;
};

}  // namespace

void check(const Client& client, Console& console, const CheckOptions& options) { Check(client, console).run(options); }

}  // namespace crowfly::cli
