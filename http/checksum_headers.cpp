#include "http/checksum_headers.h"

#include "platform/text.h"

namespace crowfly::http {
namespace {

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

std::optional<ClaimedChecksum> claimed_checksum(const Fields& headers) {
  std::optional<ClaimedChecksum> found;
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

}  // namespace crowfly::http
