#include "gateway/api/checksums.h"

#include "gateway/api/xml.h"
#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

std::string text_of(const ObjectChecksum& checksum) {
  const std::string text = platform::to_base64(checksum.value.digest);
  return checksum.composite_parts == 0 ? text : text + '-' + std::to_string(checksum.composite_parts);
}

}  // namespace

std::optional<ObjectChecksum> checksum_in(const Fields& headers) {
  const auto claimed = http::claimed_checksum(headers);
  if (!claimed) return std::nullopt;
  return ObjectChecksum{claimed->value, claimed->composite_parts};
}

bool is_checksum_of_nothing(std::string_view header, std::string_view value) {
  const auto algorithm = algorithm_of_header(header);
  return algorithm && platform::to_base64(layout::checksum(*algorithm, {}).digest) == value;
}

std::string_view checksum_type(bool composite) { return composite ? "COMPOSITE" : "FULL_OBJECT"; }

std::optional<bool> composite_in(const Fields& headers) {
  const auto type = find(headers, "x-amz-checksum-type");
  if (!type) return std::nullopt;
  if (*type == checksum_type(true) || *type == checksum_type(false)) return *type == checksum_type(true);
  throw Error(Code::invalid_request, "x-amz-checksum-type must be COMPOSITE or FULL_OBJECT.");
}

void add_checksum(Fields& headers, const std::optional<ObjectChecksum>& checksum, bool with_type) {
  if (!checksum) return;
  headers.emplace_back(header_name(checksum->value.algorithm), text_of(*checksum));
  if (with_type) headers.emplace_back("x-amz-checksum-type", checksum_type(checksum->composite_parts > 0));
}

void add_checksum(XmlElement& element, const std::optional<ObjectChecksum>& checksum, bool with_type) {
  if (!checksum) return;
  element.add(std::string("Checksum").append(name(checksum->value.algorithm)).c_str(), text_of(*checksum));
  if (with_type) element.add("ChecksumType", checksum_type(checksum->composite_parts > 0));
}

}  // namespace crowfly::gateway::api
