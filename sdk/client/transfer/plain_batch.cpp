#include "sdk/client/transfer/plain_batch.h"

#include <algorithm>
#include <atomic>
#include <optional>

#include "sdk/client/s3/operations.h"

namespace crowfly::client {
namespace {

constexpr size_t kHeadsInFlight = 8;  // Half the pool, which reads share.

void add(BatchContents& contents, const ListedObject& object, std::string_view version_id = {}) {
  if (object.etag.empty()) {
    throw Error(ErrorKind::protocol, object_url(contents.bucket, object.key) +
                                         ": the server gave no ETag to tell the object's versions apart");
  }
  const auto modified_at = std::chrono::floor<std::chrono::milliseconds>(object.last_modified.time_since_epoch());
  contents.objects.add({object.key, object.etag, object.size, modified_at, version_id});
}

// Nothing for a key that is not there.
std::vector<std::optional<ObjectInfo>> head_all(Context& context, const BatchRequest& request) {
  std::vector<std::optional<ObjectInfo>> found(request.keys.size());
  std::atomic<size_t> next = 0;
  const auto run = [&] {
    for (size_t index = next++; index < found.size(); index = next++) {
      const ObjectRequest one{request.bucket, request.keys[index], Conditions{}, std::string(), request.stop};
      try {
        found[index] = s3::head_object(context.service, one);
      } catch (const Error& error) {
        if (error.http_status() == 404) continue;
        next = found.size();
        throw;
      }
    }
  };
  // The tasks use this frame, so all must end before anything is thrown.
  struct Lanes {
    TaskPool& tasks;
    std::vector<std::future<void>> running;
    ~Lanes() {
      for (const std::future<void>& lane : running) {
        if (lane.valid()) tasks.await(lane);
      }
    }
  } lanes{context.tasks, std::vector<std::future<void>>(std::min(kHeadsInFlight, found.size()))};
  for (std::future<void>& lane : lanes.running) lane = context.tasks.submit(run, request.stop);
  for (std::future<void>& lane : lanes.running) {
    context.tasks.await(lane);
    lane.get();
  }
  return found;
}

// A HEAD's refusal does not say whether the key or the bucket is missing.
void check_bucket_exists(Context& context, const BatchRequest& request) try {
  s3::list_objects(context.service, {.bucket = request.bucket, .max_keys = 1, .stop = request.stop});
} catch (const Error& error) {
  if (error.http_status() != 403) throw;
}

}  // namespace

BatchContents plain_batch(Context& context, const BatchRequest& request) {
  const auto found = head_all(context, request);
  if (std::ranges::none_of(found, &std::optional<ObjectInfo>::has_value)) check_bucket_exists(context, request);
  BatchContents contents{request.bucket};
  for (size_t index = 0; index < found.size(); ++index) {
    if (const auto& info = found[index]) {
      add(contents, {request.keys[index], info->size, info->etag, info->last_modified}, info->version_id);
    } else {
      contents.objects.add({.key = request.keys[index]});
    }
  }
  return contents;
}

BatchContents plain_batch(const std::string& bucket, const std::vector<ListedObject>& listed) {
  if (listed.size() > protocol::kMaxBatchObjects) {
    throw Error(ErrorKind::protocol, "s3://" + bucket + ": the server listed more keys than were asked for");
  }
  BatchContents contents{bucket};
  for (const ListedObject& object : listed) add(contents, object);
  return contents;
}

}  // namespace crowfly::client
