#include "gateway/api/authorise.h"
#include "gateway/api/object_names.h"
#include "gateway/api/renames.h"
#include "gateway/api/s3/handlers.h"

namespace crowfly::gateway::api {
namespace {

constexpr const char* kSourceHeader = "x-amz-rename-source";

Task<bool> is_listed(Call& call, const S3Services& services, ObjectName name) {
  if (!may_list(call, *call.rules, name.key)) co_return false;
  try {
    co_await look_up(services.objects, std::move(name));
    co_return true;
  } catch (const Error& error) {
    if (!tells_of_absence(error)) throw;
  }
  co_return false;
}

// S3's model has /bucket/key or bucket/key, and clients also send the key alone.
Task<std::string> source_of(Call& call, const S3Services& services) {
  const std::string given(call.header(kSourceHeader).value_or(""));
  const bool has_slash = given.starts_with('/');
  std::string path;
  try {
    if (given.find('?') == given.npos) path = http::Target::parse(has_slash ? given : '/' + given).path.substr(1);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is refused below
  }
  if (path.empty()) throw invalid_argument(kSourceHeader, given, "The source must be /bucket/key, percent-encoded.");
  if (!path.starts_with(call.bucket + '/')) co_return path;
  if (!has_slash) {
    ObjectName whole{call.bucket, path};
    const bool is_a_key = co_await is_listed(call, services, std::move(whole));
    if (is_a_key) {
      throw invalid_argument(kSourceHeader, given,
                             "The source could be a key, or the bucket and a key; give it as /bucket/key.");
    }
  }
  co_return path.substr(call.bucket.size() + 1);
}

}  // namespace

Task<> rename_object(Call& call, const S3Services& services) {
  std::vector<Rename> one(1);
  one[0].source = co_await source_of(call, services);
  one[0].key = call.key;
  one[0].headers = call.headers;
  std::string token(call.header("x-amz-client-token").value_or(""));
  const std::vector<Renamed> renamed = co_await rename_all(call, std::move(one), std::move(token));
  respond_with_version(call, {200, {{"ETag", quoted(renamed[0].etag)}}}, renamed[0].version);
}

}  // namespace crowfly::gateway::api
