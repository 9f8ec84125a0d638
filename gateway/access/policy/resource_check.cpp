#include <boost/algorithm/string/replace.hpp>

#include "gateway/access/bucket_name.h"
#include "gateway/access/policy/statement_checks.h"
#include "gateway/access/policy/wildcard.h"

namespace crowfly::gateway::access {
namespace {

constexpr size_t kMaxKeyBytes = 1'024;
constexpr std::array<std::string_view, 3> kBlanks{"\u00A0", "\u200B", "\uFEFF"};  // As pasted text brings them.

// If the pattern matches any bucket or its objects, it does so for one of these.
std::vector<std::string> buckets_to_try(std::string_view pattern) {
  const std::string filled = boost::algorithm::replace_all_copy(std::string(pattern), "?", "a");
  const std::string start = filled.substr(0, filled.find_first_of("*/"));
  std::vector<std::string> names;
  for (const char* run : {"", "a", "aaa"}) {
    names.push_back(start + run);
    names.push_back(boost::algorithm::replace_all_copy(filled, "*", run));
  }
  for (size_t at = 0; at < std::min(start.size(), kMaxBucketNameBytes + 1); ++at) {
    if (pattern[at] == '?') names.push_back(start.substr(0, at));
  }
  std::erase_if(names, [](const std::string& name) { return !is_bucket_name(name); });
  return names;
}

bool matches_an_object(std::string_view pattern, const std::string& bucket) {
  const std::string prefix = bucket + '/';
  if (pattern.size() - std::ranges::count(pattern, '*') > prefix.size() + kMaxKeyBytes) return false;
  const size_t star = pattern.find('*');
  if (star == pattern.npos && pattern.size() <= prefix.size()) return false;
  const size_t fixed = std::min(star, prefix.size());
  return matches(pattern.substr(0, fixed), std::string_view(prefix).substr(0, fixed));
}

// The kinds of which the pattern leaves something unmatched.
ResourceKinds kinds_outside(std::string_view pattern, std::optional<std::string_view> bucket) {
  // Only wildcards match these two, so what matches both matches every name.
  const std::string shortest(bucket.value_or("\1\1\1"));
  const std::string longest = bucket ? shortest : std::string(kMaxBucketNameBytes, '\1');
  return {!matches(pattern, "*"), !(matches(pattern, shortest) && matches(pattern, longest)),
          !(pattern.ends_with('*') && matches(pattern, shortest + '/') && matches(pattern, longest + '/'))};
}

}  // namespace

void check_spelling(std::string_view pattern, const std::string& named) {
  const auto ends_it = [pattern](std::string_view blank) { return pattern.ends_with(blank); };
  if (!pattern.empty() &&
      (static_cast<unsigned char>(pattern.back()) <= ' ' || std::ranges::any_of(kBlanks, ends_it))) {
    throw malformed_policy(named + " ends in white space; remove that, or write ? for it if the key has it");
  }
  if (pattern.find("s3://") != pattern.npos || pattern.find("crowfly://") != pattern.npos) {
    throw malformed_policy(named + " has a URL in it; remove that, or write ? for a key's own colon");
  }
  if (pattern.find(kArnPrefix, 1) != pattern.npos) {
    throw malformed_policy(named + " has another ARN in it; give several as a JSON list");
  }
}

ResourceKinds kinds_matching(std::string_view pattern, std::optional<std::string_view> bucket) {
  ResourceKinds kinds{.service = !bucket && matches(pattern, "*")};
  for (const std::string& name : bucket ? std::vector{std::string(*bucket)} : buckets_to_try(pattern)) {
    kinds.buckets |= matches(pattern, name);
    kinds.objects |= matches_an_object(pattern, name);
  }
  return kinds;
}

ResourceKinds check_resources(const Policy::Statement& statement, std::optional<std::string_view> bucket) {
  const bool is_not = statement.is_for_other_resources;
  ResourceKinds all{is_not && !bucket, is_not, is_not};
  // A resource too many in an Allow is harmless, and common.
  const bool needs_only_one = !statement.denies && !is_not;
  size_t dead = 0;
  for (const Pattern& resource : statement.resources) {
    const std::string& pattern = resource.outline();
    const std::string named = "the resource \"" + std::string(kArnPrefix) + pattern + '"';
    check_spelling(pattern, named);
    const ResourceKinds its = kinds_matching(pattern, bucket);
    if (!its.buckets && !its.objects && (!needs_only_one || ++dead == statement.resources.size())) {
      throw malformed_policy(named +
                             " can match no bucket or object; a bucket's name is 3 to 63 lower-case letters, digits, "
                             "dots and hyphens, and BUCKET/* stands for all its objects");
    }
    if (is_not && resource.varies()) continue;
    if (is_not) {
      const ResourceKinds left = kinds_outside(pattern, bucket);
      all = {all.service && left.service, all.buckets && left.buckets, all.objects && left.objects};
    } else {
      all = {all.service || its.service, all.buckets || its.buckets, all.objects || its.objects};
    }
  }
  return all;
}

}  // namespace crowfly::gateway::access
