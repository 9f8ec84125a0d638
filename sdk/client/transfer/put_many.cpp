#include <deque>
#include <unordered_set>

#include "sdk/client/direct/batch_upload.h"
#include "sdk/client/s3/fields.h"
#include "sdk/client/transfer/changing_key.h"
#include "sdk/client/transfer/put.h"

namespace crowfly::client {
namespace {

constexpr size_t kLeastBatchObjects = 8;  // Fewer go faster as plain PUTs, side by side.
constexpr uint64_t kMaxBatchBytes = 32 << 20;
constexpr uint64_t kMaxBatchTextBytes = 1 << 20;  // Of keys and headers, which JSON may make six times as long.

PutRequest request_for(const PutObjectsRequest& request, const ObjectToPut& object) {
  return {.bucket = request.bucket,
          .key = object.key,
          .attributes = object.attributes,
          .conditions = object.conditions,
          .tags = object.tags,
          .lock = object.lock,
          .encryption = object.encryption};
}

uint64_t text_bytes(const PutRequest& request) {
  Headers headers;
  add_headers(headers, request);
  uint64_t bytes = request.key.size();
  for (const auto& [name, value] : headers) bytes += name.size() + value.size();
  return bytes;
}

// The first failure stops the rest.
void put_each(Context& context, std::span<const Member> members, const std::stop_token& stop) {
  std::stop_source abandoned;
  const std::stop_callback pass_on_stop(stop, [&abandoned] { abandoned.request_stop(); });
  std::exception_ptr failure;
  const auto fail = [&] {
    if (abandoned.request_stop()) failure = std::current_exception();
  };
  std::atomic<size_t> stored = 0;
  const auto put = [&](const Member& member) {
    try {
      PutRequest request = member.request;
      request.stop = abandoned.get_token();
      *member.result = put_buffer(context, std::move(request), member.bytes);
      ++stored;
    } catch (...) {
      fail();
    }
  };
  std::vector<std::future<void>> tasks;
  tasks.reserve(members.size());
  try {
    for (const Member& member : members) {
      throw_if_stopped(abandoned.get_token());
      if (member.bytes.size() > kMaxSinglePutBytes) {
        put(member);
      } else {
        tasks.push_back(context.tasks.submit([&] { put(member); }, abandoned.get_token()));
      }
    }
  } catch (...) {
    fail();
  }
  for (const std::future<void>& task : tasks) context.tasks.await(task);
  if (failure) std::rethrow_exception(failure);
  if (stored < members.size()) throw_if_stopped(abandoned.get_token());
}

void put_small(Context& context, std::span<const Member> members, const std::stop_token& stop) {
  bool is_stored = false;
  const bool pays = context.config.path == Path::direct || members.size() >= kLeastBatchObjects;
  if (!members.empty() && pays && context.fallbacks.try_direct(Direction::write)) {
    std::deque<ChangingKey> changing;
    for (const Member& member : members) changing.emplace_back(context, member.request.bucket, member.request.key);
    attempt_direct(context, [&] { is_stored = upload_batch(context, members, stop); });
  }
  if (!is_stored) put_each(context, members, stop);
}

}  // namespace

std::vector<PutResult> put_many(Context& context, const PutObjectsRequest& request) {
  std::unordered_set<std::string_view> keys;
  for (const ObjectToPut& object : request.objects) {
    check_put(request_for(request, object));
    if (keys.insert(object.key).second) continue;
    throw Error(ErrorKind::invalid_argument, object_url(request.bucket, object.key) + ": it is named twice");
  }

  std::vector<PutResult> results(request.objects.size());
  std::vector<Member> small;
  std::vector<Member> large;
  uint64_t bytes = 0;
  uint64_t text = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    Member member{request_for(request, request.objects[i]), request.objects[i].bytes, &results[i]};
    if (member.bytes.size() > protocol::kMaxRunBytes) {
      large.push_back(std::move(member));
      continue;
    }
    bytes += member.bytes.size();
    text += text_bytes(member.request);
    small.push_back(std::move(member));
    if (small.size() < protocol::kMaxBatchObjects && bytes < kMaxBatchBytes && text < kMaxBatchTextBytes) continue;
    put_small(context, small, request.stop);
    small.clear();
    bytes = text = 0;
  }
  put_small(context, small, request.stop);
  put_each(context, large, request.stop);
  return results;
}

}  // namespace crowfly::client
