#include "gateway/api/checksums.h"

#include "gateway/api/xml.h"
#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

std::string text_of(const ObjectChecksum& checksum) {
  const std::string text = platform::to_base64(checksum.value.digest);
  return checksum.composite_parts == 0 ? text : text + '-' + std::to_string(checksum.composite_parts);
}

Error invalid_value(layout::Algorithm algorithm) {
  return {Code::bad_digest, "Value for " + std::string(header_name(algorithm)) + " is invalid."};
}

}  // namespace

std::optional<layout::Algorithm> algorithm_of_header(std::string_view name) {
  constexpr std::string_view kPrefix = "x-amz-checksum-";
  return name.starts_with(kPrefix) ? layout::s3_algorithm(name.substr(kPrefix.size())) : std::nullopt;
}

std::optional<layout::Algorithm> algorithm_named_in(const Fields& headers, std::string_view header) {
  const auto value = find(headers, header);
  if (!value) return std::nullopt;
  if (const auto algorithm = layout::s3_algorithm(*value)) return algorithm;
  std::string message = std::string(header) + " must be one of";
  for (const layout::Algorithm algorithm : layout::kS3Algorithms) message.append(" ").append(name(algorithm));
  throw Error(Code::invalid_request, message + '.');
}

layout::Checksum parse_checksum(layout::Algorithm algorithm, std::string_view base64) {
  auto digest = platform::from_base64(base64);
  if (!digest || digest->size() != digest_bytes(algorithm)) throw invalid_value(algorithm);
  return {algorithm, std::move(*digest)};
}

std::optional<ObjectChecksum> checksum_in(const Fields& headers) {
  std::optional<ObjectChecksum> found;
  for (const auto& [name, value] : headers) {
    const auto algorithm = algorithm_of_header(name);
    if (!algorithm) continue;
    if (found) throw Error(Code::invalid_request, "Expecting a single x-amz-checksum- header.");
    const size_t dash = value.find('-');
    found = {parse_checksum(*algorithm, value.substr(0, dash))};
    if (dash == value.npos) continue;
    const uint64_t parts = platform::parse_number(value.substr(dash + 1)).value_or(0);
    if (parts == 0 || parts > UINT32_MAX) throw invalid_value(*algorithm);
    found->composite_parts = parts;
  }
  return found;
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
