#include <algorithm>

#include "gateway/store/store.h"

namespace crowfly::gateway {
namespace {

constexpr uint64_t kLeastPartBytes = 5 << 20;
constexpr size_t kMd5HexDigits = 32;
constexpr int kAttempts = 5;

using ListedPart = CompleteRequest::ListedPart;

Fields details_of(const ListedPart& part) { return {{"PartNumber", std::to_string(part.number)}, {"ETag", part.etag}}; }

std::vector<Part> choose_parts(const std::vector<ListedPart>& listed, const PartList& uploaded) {
  const auto out_of_order = [](const ListedPart& a, const ListedPart& b) { return a.number >= b.number; };
  if (std::adjacent_find(listed.begin(), listed.end(), out_of_order) != listed.end()) {
    throw Error(Code::invalid_part_order, "The parts must be listed in ascending order of part number.");
  }
  std::vector<Part> chosen;
  auto next = uploaded.parts.begin();
  for (const ListedPart& wanted : listed) {
    next = std::find_if(next, uploaded.parts.end(), [&](const Part& part) { return part.number == wanted.number; });
    if (next == uploaded.parts.end() || next->summary.etag != wanted.etag) {
      throw Error(Code::invalid_part, "A listed part was not uploaded, or has another ETag.", details_of(wanted));
    }
    for (const layout::Checksum& checksum : wanted.checksums) {
      if (next->summary.checksum && next->summary.checksum->value == checksum) continue;
      throw Error(Code::invalid_part, "A listed part was uploaded with another checksum.", details_of(wanted));
    }
    chosen.push_back(*next);
  }
  for (size_t i = 0; i + 1 < chosen.size(); ++i) {
    if (chosen[i].summary.size >= kLeastPartBytes) continue;
    throw Error(Code::entity_too_small, "Each part but the last must be at least 5 MiB.", details_of(listed[i]));
  }
  return chosen;
}

// A part that a client wrote directly has no MD5, but its ETag starts with as many hex digits.
std::string joined_etag(const std::vector<ListedPart>& parts) {
  layout::Hasher md5(layout::Algorithm::md5);
  for (const ListedPart& part : parts) {
    md5.update(platform::bytes_of(platform::from_hex(part.etag.substr(0, kMd5HexDigits)).value_or("")));
  }
  return platform::to_hex(md5.finish().digest) + '-' + std::to_string(parts.size());
}

// Nothing if the upload named no algorithm and its parts' checksums cannot be joined.
std::optional<ObjectChecksum> joined_checksum(const Upload& upload, const std::vector<Part>& parts) {
  if (upload.composite) {
    layout::Hasher hasher(*upload.algorithm);
    for (const Part& part : parts) hasher.update(platform::bytes_of(part.summary.checksum->value.digest));
    return ObjectChecksum{hasher.finish(), static_cast<uint32_t>(parts.size())};
  }
  std::optional<ObjectChecksum> joined;
  for (const Part& part : parts) {
    const auto& next = part.summary.checksum;
    if (!next || !is_crc(next->value.algorithm) || (joined && joined->value.algorithm != next->value.algorithm)) {
      return std::nullopt;
    }
    joined = joined ? ObjectChecksum{join(joined->value, next->value, part.summary.size)} : *next;
  }
  return joined;
}

void check_claims(const CompleteRequest& request, const Upload& upload, const Summary& summary) {
  if (summary.size > layout::kMaxObjectBytes) throw Error(Code::entity_too_large, "An object is at most 5 TiB.");
  if (request.size && *request.size != summary.size) {
    throw Error(Code::invalid_request,
                "x-amz-mp-object-size is not the size of the listed parts, " + std::to_string(summary.size) + ".");
  }
  if (request.composite && *request.composite != upload.composite) {
    throw Error(Code::bad_digest, "x-amz-checksum-type is not the one that the upload was created with.");
  }
  if (!request.checksum) return;
  const std::string algorithm(name(request.checksum->value.algorithm));
  if (!summary.checksum || summary.checksum->value.algorithm != request.checksum->value.algorithm) {
    throw Error(Code::invalid_request, "The upload was not created with " + algorithm + ", so it cannot be checked.");
  }
  const uint32_t parts = request.checksum->composite_parts;
  if (summary.checksum->value != request.checksum->value ||
      (parts != 0 && parts != summary.checksum->composite_parts)) {
    throw Error(Code::bad_digest, "The " + algorithm + " you specified did not match the calculated checksum.");
  }
}

}  // namespace

// Parts that are begun once an upload is encrypted are encrypted too, so each round leaves fewer that are not.
Task<Stored> Store::join_parts(const CompleteRequest& request, std::string etag) {
  for (int attempt = 1;;) {
    const layout::Instant asked_at = leases.now();
    const PartList uploaded = co_await objects.list_parts(request.upload, 0, protocol::kMaxParts);
    if (!request.customer_key.empty()) require_customer_key(uploaded.upload.metadata.encryption, request.customer_key);
    std::vector<Part> parts = choose_parts(request.parts, uploaded);
    Summary summary{.etag = etag};
    for (const Part& part : parts) summary.size += part.summary.size;
    summary.checksum = joined_checksum(uploaded.upload, parts);
    check_claims(request, uploaded.upload, summary);
    std::vector<PlainPart> plain;
    try {
      co_return co_await objects.complete_upload(request.upload, std::move(parts), summary, request.condition);
    } catch (const PartsNotEncrypted& found) {
      plain = found.parts;
    } catch (const Error& error) {
      // A client that tired of waiting may have sent a second Complete, which also replaces parts.
      if (error.code() != Code::invalid_part) throw;
      if (attempt++ == kAttempts) throw Error(Code::service_unavailable, "The parts keep changing; try again.");
    }
    for (PlainPart& part : plain) co_await encrypt_part(std::move(part), asked_at, request);
  }
}

Task<Stored> Store::complete_upload(CompleteRequest request) {
  const std::string etag = joined_etag(request.parts);
  std::exception_ptr gone;
  try {
    co_return co_await join_parts(request, etag);
  } catch (const Error& error) {
    if (error.code() != Code::no_such_upload) throw;
    gone = std::current_exception();
  }
  // A client that lost the reply sends the same request again.
  try {
    const Selection all;
    const ObjectName name{request.upload.bucket, request.upload.key};
    const Resolved now = co_await objects.resolve(name, all, false);
    if (now.object.upload_id == request.upload.upload_id && now.object.summary.etag == etag) {
      co_return Stored{now.object.summary, now.object.version, now.expiry, now.object.metadata.encryption.kind};
    }
  } catch (const Error& error) {
    if (error.code() != Code::no_such_key) throw;
  }
  std::rethrow_exception(gone);
}

}  // namespace crowfly::gateway
