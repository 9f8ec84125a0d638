#include "gateway/access/policy/policy_check.h"

#include "gateway/access/policy/statement_checks.h"

namespace crowfly::gateway::access {
namespace {

using Statement = Policy::Statement;

void check_principals(const Statement& statement, std::set<Policy::Principal>& named) {
  for (const Policy::Principal& principal : statement.principals) {
    if (!principal.account.empty()) {
      named.insert(principal);
    } else if (statement.is_for_other_principals) {
      throw malformed_policy("a NotPrincipal of * leaves nobody to deny");
    }
  }
}

// What keeps the statement from every request for the action. Empty if nothing does.
std::string obstacle(const Statement& statement, ResourceKinds kinds, std::string_view action, bool is_of_bucket) {
  const bool is_of_service = action == "ListAllMyBuckets";
  if (is_of_bucket && (is_of_service || action == "CreateBucket"))
    return "is not judged by a bucket's policy; put it in a key's";
  if (is_of_service ? !kinds.service : is_on_objects(action) ? !kinds.objects : !kinds.buckets) {
    return std::string("does not apply to any resource in its statement; it needs ") +
           (is_of_service           ? "*"
            : is_on_objects(action) ? "objects, such as arn:aws:s3:::BUCKET/*"
                                    : "a bucket, as in arn:aws:s3:::BUCKET");
  }
  const Facts none = [](const Fact&) { return std::vector<std::string>(); };
  for (const Condition& condition : statement.conditions) {
    if (!applies_to(condition.fact(), action) && !condition.holds(none))
      return "never has the condition key " + condition.key() + "; give it a statement without that";
  }
  return {};
}

void check_actions(const Statement& statement, ResourceKinds kinds, bool is_of_bucket) {
  if (statement.actions.none()) throw malformed_policy("a NotAction leaves no action");
  std::array<std::string, kActionNames.size()> obstacles;
  Policy::Actions possible;
  for (size_t index = 0; index < kActionNames.size(); ++index) {
    if (!statement.actions[index]) continue;
    obstacles[index] = obstacle(statement, kinds, kActionNames[index], is_of_bucket);
    possible[index] = obstacles[index].empty();
  }
  const auto require_one_of = [&](const Policy::Actions& actions) {
    if ((actions & possible).any()) return;
    size_t first = 0;
    while (!actions[first]) ++first;
    throw malformed_policy("the action s3:" + std::string(kActionNames[first]) + ' ' + obstacles[first]);
  };
  require_one_of(statement.actions);
  // An action too many in an Allow is harmless, and common. In a Deny it is protection that is not there.
  if (statement.denies) std::ranges::for_each(statement.listed_actions, require_one_of);

  for (const Condition& condition : statement.conditions) {
    bool applies = false;
    for (size_t index = 0; index < kActionNames.size(); ++index)
      applies |= possible[index] && applies_to(condition.fact(), kActionNames[index]);
    if (applies) continue;
    throw malformed_policy("the condition key " + condition.key() +
                           " does not apply to the actions and resources of its statement");
  }
}

}  // namespace

std::set<Policy::Principal> check_policy(const Policy& policy, std::optional<std::string_view> bucket) {
  std::set<Policy::Principal> named;
  for (const Statement& statement : policy.statements()) {
    check_principals(statement, named);
    if (statement.is_about_other_things) continue;
    check_actions(statement, check_resources(statement, bucket), bucket.has_value());
    check_conditions(statement, named);
  }
  return named;
}

}  // namespace crowfly::gateway::access
