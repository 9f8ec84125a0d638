#include "gateway/api/conditions.h"

#include <boost/algorithm/string/predicate.hpp>

#include "gateway/api/call.h"
#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

std::vector<std::string> etags_in(std::string_view list, bool weak_ones_match) {
  std::vector<std::string> etags;
  for (std::string_view etag : platform::split_list(list, ',')) {
    if (weak_ones_match && etag.starts_with("W/")) etag.remove_prefix(2);
    etags.push_back(unquoted(etag));
  }
  return etags;
}

// HTTP has a date that cannot be read ignored.
std::optional<platform::Seconds> date_in(const Fields& headers, const std::string& name) {
  const auto value = find(headers, name);
  return value ? platform::parse_http_date(*value) : std::nullopt;
}

// One too large to count lies past the end of any object.
std::optional<uint64_t> position(std::string_view digits) {
  if (digits.empty() || digits.find_first_not_of("0123456789") != digits.npos) return std::nullopt;
  return platform::parse_number(digits).value_or(UINT64_MAX);
}

}  // namespace

std::string unquoted(std::string_view etag) {
  const bool is_quoted = etag.size() >= 2 && etag.front() == '"' && etag.back() == '"';
  return std::string(is_quoted ? etag.substr(1, etag.size() - 2) : etag);
}

bool flag_in(const Fields& headers, std::string_view name) {
  const std::string_view value = find(headers, name).value_or("false");
  if (boost::algorithm::iequals(value, "true")) return true;
  if (boost::algorithm::iequals(value, "false")) return false;
  throw invalid_argument(name, value, std::string(name) + " must be true or false.");
}

WriteCondition write_condition_in(const Fields& headers) {
  WriteCondition condition;
  if (const auto none_match = find(headers, "if-none-match")) {
    condition.etag_not_in = etags_in(*none_match, true);
    if (condition.etag_not_in.empty()) throw invalid_argument("If-None-Match", "", "It must be * or a list of ETags.");
  }
  if (const auto match = find(headers, "if-match")) condition.etag_in = etags_in(*match, false);
  return condition;
}

std::optional<std::string> check_read_conditions(const Fields& headers, const std::string& prefix,
                                                 const Summary& object) {
  const platform::Seconds modified = seconds_of(object.modified_at);
  if (const auto match = find(headers, prefix + "if-match")) {
    if (!etag_is_in(object.etag, etags_in(*match, false))) throw precondition_failed(prefix + "If-Match");
  } else if (const auto since = date_in(headers, prefix + "if-unmodified-since"); since && modified > *since) {
    throw precondition_failed(prefix + "If-Unmodified-Since");
  }
  if (const auto none_match = find(headers, prefix + "if-none-match")) {
    if (etag_is_in(object.etag, etags_in(*none_match, true))) return prefix + "If-None-Match";
  } else if (const auto since = date_in(headers, prefix + "if-modified-since"); since && modified <= *since) {
    return prefix + "If-Modified-Since";
  }
  return std::nullopt;
}

bool if_range_holds(std::string_view if_range, const Summary& object) {
  return unquoted(if_range) == object.etag || platform::parse_http_date(if_range) == seconds_of(object.modified_at);
}

std::optional<Selection> parse_range(std::string_view header) {
  constexpr std::string_view kUnit = "bytes=";
  const size_t dash = header.find('-');
  if (!header.starts_with(kUnit) || dash == header.npos) return std::nullopt;
  const auto first = position(header.substr(kUnit.size(), dash - kUnit.size()));
  const auto last = position(header.substr(dash + 1));
  if (dash == kUnit.size() && last) return Selection{Selection::Kind::suffix, *last};
  if (first && dash + 1 == header.size()) return Selection{Selection::Kind::range, *first};
  if (first && last && *first <= *last) return Selection{Selection::Kind::range, *first, *last};
  return std::nullopt;
}

bool bypasses_governance(const Fields& headers) { return flag_in(headers, "x-amz-bypass-governance-retention"); }

}  // namespace crowfly::gateway::api
