// POST Object: an upload from a browser's form, which a signed policy allows.

#include <algorithm>
#include <array>

#include "gateway/api/authorise.h"
#include "gateway/api/callers.h"
#include "gateway/api/checksums.h"
#include "gateway/api/conditions.h"
#include "gateway/api/encryption.h"
#include "gateway/api/honoured.h"
#include "gateway/api/metadata.h"
#include "gateway/api/object_names.h"
#include "gateway/api/payload.h"
#include "gateway/api/s3/form_body.h"
#include "gateway/api/s3/form_policy.h"
#include "gateway/api/s3/handlers.h"
#include "gateway/api/s3/tags.h"
#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

constexpr std::string_view kFilenameVariable = "${filename}";
constexpr size_t kMaxFilenameBytes = 1024;
const HeaderRules kFormHeaders =
    kMetadataHeaders + kWriteConditions + kChecksums + HeaderRules{Names{"x-amz-checksum-algorithm"}};

class FormFile : public Source {
 public:
  FormFile(const FormBody& body, const FormPolicy& policy, Payload& payload, Metrics& metrics)
      : payload_(payload),
        metrics_(metrics),
        least_allowed_(policy.least_bytes),
        most_allowed_(std::min(policy.most_bytes, kMaxUploadBytes)),
        size_(std::min(most_allowed_, body.most_bytes())) {
    if (body.least_bytes() > most_allowed_) throw too_large();
  }

  uint64_t size() const override { return size_; }

  Task<> fill(std::span<std::byte> buffer) override {
    while (!buffer.empty() && received_ < size_) {
      const size_t bytes = co_await payload_.read(buffer);
      metrics_.count_payload_in(bytes);
      received_ += bytes;
      buffer = buffer.subspan(bytes);
      if (bytes == 0) size_ = received_;
    }
  }

  Task<Summary> finish() override {
    std::array<std::byte, 1> surplus;
    const size_t more = co_await payload_.read(surplus);
    if (more > 0) throw too_large();
    if (received_ < least_allowed_) {
      throw Error(Code::entity_too_small, "Your proposed upload is smaller than the minimum allowed size",
                  {{"ProposedSize", std::to_string(received_)}, {"MinSizeAllowed", std::to_string(least_allowed_)}});
    }
    co_return co_await payload_.summarise();
  }

 private:
  Error too_large() const {
    return {Code::entity_too_large,
            "Your proposed upload exceeds the maximum allowed size",
            {{"MaxSizeAllowed", std::to_string(most_allowed_)}}};
  }

  Payload& payload_;
  Metrics& metrics_;
  const uint64_t least_allowed_;
  const uint64_t most_allowed_;
  uint64_t size_;
  uint64_t received_ = 0;
};

std::string boundary_of(const Call& call) {
  if (auto boundary = http::FormParser::boundary_in(call.header("content-type").value_or(""))) return *boundary;
  throw Error(Code::precondition_failed, "Bucket POST must be of the enclosure-type multipart/form-data",
              {{"Condition", "Content-Type"}});
}

void expand_filename(Fields& fields, const std::string& filename) {
  for (auto& [name, value] : fields) {
    for (size_t at = 0; (at = value.find(kFilenameVariable, at)) != value.npos; at += filename.size()) {
      if (filename.size() > kMaxFilenameBytes) throw Error(Code::key_too_long, "A file's name is at most 1,024 bytes.");
      value.replace(at, kFilenameVariable.size(), filename);
    }
    if (!name.starts_with("x-ignore-") && (!platform::is_text(name) || !platform::is_text(value))) {
      throw invalid_argument(name, "", "A form's fields must be UTF-8 without NUL.");
    }
  }
}

// Sets the call's key, and leaves `fields` as the policy has allowed them.
FormPolicy apply_policy(Call& call, Fields& fields, const std::string& filename) {
  FormPolicy policy = FormPolicy::parse(*find(fields, "policy"));
  expand_filename(fields, filename);
  if (!find(fields, "bucket")) fields.emplace_back("bucket", call.bucket);
  if (find(fields, "bucket") != call.bucket) {
    throw Error(Code::access_denied, "The form's bucket is not the one that it was sent to.");
  }
  policy.check(fields, platform::now());
  call.key = *find(fields, "key");
  check_key(call.key);
  return policy;
}

// Those that a PUT of the same object would have.
Fields headers_in_form(const Fields& fields) {
  static constexpr std::string_view kOfTheSignature[] = {"x-amz-algorithm", "x-amz-credential", "x-amz-signature"};
  Fields headers;
  for (const auto& [name, value] : fields) {
    if (name == "acl") {
      headers.emplace_back("x-amz-acl", value);
    } else if (name == "tagging") {
      if (!value.empty()) headers.emplace_back("x-amz-tagging", sigv4::canonical_query(parse_object_tagging(value)));
    } else if (std::ranges::count(kOfTheSignature, name) == 0) {
      headers.emplace_back(name, value);
    }
  }
  return merged(headers);
}

std::optional<std::string> redirection(const Call& call, const std::string& etag) {
  const auto url = call.header("success_action_redirect").value_or(call.header("redirect").value_or(""));
  return http::with_query(url, "bucket=" + sigv4::encode_component(call.bucket) + "&key=" +
                                   sigv4::encode_component(call.key) + "&etag=" + sigv4::encode_component(etag));
}

http::Response success(const Call& call, const std::string& etag) {
  const std::string_view status = call.header("success_action_status").value_or("");
  const auto redirect = redirection(call, etag);
  http::Response response{redirect ? 303 : status == "200" ? 200 : 204};
  if (!redirect && status == "201") {
    XmlReply reply("PostResponse", /*in_s3_namespace=*/false);
    reply.add("Location", call.object_url());
    reply.add("Bucket", call.bucket);
    reply.add("Key", legible(call.key));
    reply.add("ETag", etag);
    response = reply.response();
    response.status = 201;
  }
  response.headers.emplace_back("ETag", etag);
  response.headers.emplace_back("Location", redirect.value_or(call.object_url()));
  return response;
}

}  // namespace

Task<> post_object(Call& call, const S3Services& services) {
  FormBody body(call.exchange, boundary_of(call));
  co_await body.read_fields();
  Fields fields = merged(body.fields());
  if (!find(fields, "key")) {
    throw invalid_argument("key", "",
                           "Bucket POST must contain a field named 'key'. If it is specified, put it before the file.");
  }
  co_await identify_form(call, fields);
  const FormPolicy policy = apply_policy(call, fields, body.filename());
  call.headers = headers_in_form(fields);
  drop_ignored_headers(call.headers, kFormHeaders);
  co_await authorise(call);
  check_headers(call, kFormHeaders, call.headers);
  call.exchange.claim_slot(call.share().member);

  Call put{call.authority, body, call.request_id};
  put.headers = call.headers;
  put.signature = call.signature;
  Payload payload(put);
  FormFile file(body, policy, payload, services.metrics);
  const Destination destination{call.bucket, call.key};
  const WriteCondition condition = write_condition_in(call.headers);
  Metadata metadata = metadata_in(call.headers);
  Actor actor = actor_of(call);
  std::tie(metadata.encryption, actor.customer_key) = encryption_in(call, call.headers);
  co_await services.objects.check_write(destination, condition, metadata.lock, body.least_bytes());
  const std::shared_ptr<void> counted = services.in_flight.admit(*call.rules, file.size());
  payload.compute_for_storage(std::nullopt);

  const Stored stored =
      co_await services.store.put(destination, file, std::move(metadata), condition, std::move(actor));
  http::Response response = success(call, quoted(stored.summary.etag));
  add_stored(response.headers, stored);
  add_checksum(response.headers, stored.summary.checksum, /*with_type=*/true);
  call.respond(std::move(response));
}

}  // namespace crowfly::gateway::api
