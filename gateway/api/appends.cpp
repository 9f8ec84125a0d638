#include "gateway/api/appends.h"

#include <algorithm>

#include "gateway/api/authorise.h"
#include "gateway/api/authority.h"
#include "gateway/api/encryption.h"
#include "gateway/api/metadata.h"
#include "gateway/api/object_names.h"
#include "gateway/auth/keyring.h"
#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

void require_same_encryption(const Encryption& kept, const std::pair<Encryption, std::string>& added) {
  if (kept.kind == added.first.kind) return require_customer_key(kept, added.second);
  const char* const how = !kept.is_on() ? "is not encrypted, and the request or the bucket asks for that"
                          : kept.kind == Encryption::Kind::managed ? "is encrypted with the cluster's key (SSE-S3)"
                                                                   : "is encrypted with a customer's key (SSE-C)";
  throw Error(Code::encryption_type_mismatch,
              std::string("The object ") + how + ". Append with the encryption that it has, or write it anew.");
}

// Content-Type and the like are passed over, since clients send those unasked.
void require_no_new_metadata(const Metadata& kept, const Fields& headers) {
  const Metadata asked = metadata_in(headers);
  const auto differs = [&](const auto& field) {
    return field.first.starts_with("x-amz-") && find(kept.attributes, field.first) != field.second;
  };
  if (std::ranges::none_of(asked.attributes, differs) && (asked.tags.empty() || asked.tags == kept.tags)) return;
  throw Error(Code::invalid_request,
              "An append keeps the object's metadata, tags and storage class; leave out those that differ.");
}

}  // namespace

std::optional<Append> append_in(Call& call, const std::string& key, const Fields& headers,
                                const std::pair<Encryption, std::string>& encryption) {
  const auto given = find(headers, kWriteOffsetHeader);
  if (!given) return std::nullopt;
  const auto offset = platform::parse_number(*given);
  if (!offset) throw invalid_argument(kWriteOffsetHeader, *given, "The write offset must be a whole number of bytes.");
  const auto check = [&call, key, headers, encryption](const Object& current) {
    require_copy(call, key, key, current.metadata, headers);
    require_same_encryption(current.metadata.encryption, encryption);
    require_no_new_metadata(current.metadata, headers);
  };
  return Append{*offset, check};
}

Task<AppendRules> append_rules(Call& call, std::string key, Fields headers) {
  AppendRules rules;
  rules.encryption = encryption_in(call, headers);
  try {
    ObjectName name{call.rules->name, std::move(key)};
    const Resolved found = co_await look_up(call.authority.catalog.objects, std::move(name));
    Encryption& encryption = rules.encryption.first;
    if (!encryption.is_on() && found.object.metadata.encryption.kind == Encryption::Kind::managed)
      encryption.kind = Encryption::Kind::managed;
    const auto& checksum = found.object.summary.checksum;
    if (checksum && is_crc(checksum->value.algorithm)) rules.crc = checksum->value.algorithm;
  } catch (const Error& error) {
    if (!tells_of_absence(error)) throw;
  }
  co_return rules;
}

void add_object_size(Fields& headers, uint64_t size) {
  headers.emplace_back("x-amz-object-size", std::to_string(size));
}

}  // namespace crowfly::gateway::api
