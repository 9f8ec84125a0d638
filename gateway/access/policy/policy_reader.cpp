// From a policy's JSON. Nothing in it is passed over: a statement that lost a part would allow more than was meant.

#include <nlohmann/json.hpp>
#include <set>

#include "gateway/access/policy/other_actions.h"
#include "gateway/access/policy/policy.h"
#include "gateway/access/policy/wildcard.h"
#include "platform/text.h"

namespace crowfly::gateway::access {
namespace {

using Json = nlohmann::json;

constexpr int kMaxDepth = 8;
constexpr size_t kMaxAskingPatternBytes = 256;  // What has a ? is searched for in quadratic time.

Json parse(std::string_view text) try {
  if (text.size() > kMaxPolicyBytes) throw malformed_policy("it is over 20 KiB");
  std::vector<std::set<std::string>> keys;
  return Json::parse(text, [&keys](int depth, Json::parse_event_t event, Json& value) {
    if (depth > kMaxDepth) throw malformed_policy("it is nested too deeply");
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(value.get<std::string>()).second) {
      throw malformed_policy("an object has " + value.get<std::string>() + " twice");
    }
    return true;
  });
} catch (const Json::parse_error& error) {
  throw malformed_policy("it is not valid JSON at byte " + std::to_string(error.byte));
} catch (const Json::out_of_range&) {
  throw malformed_policy("it has a number that is too large");
}

void require_only(const Json& object, const std::string& what, std::initializer_list<std::string_view> fields) {
  if (!object.is_object()) throw malformed_policy(what + " must be an object");
  for (const auto& item : object.items()) {
    if (std::ranges::count(fields, item.key()) == 0) throw malformed_policy(what + " cannot have " + item.key());
  }
}

// One, or a list of them.
std::vector<std::string> texts_in(const Json& json, const std::string& what, bool takes_any_scalar = false) {
  std::vector<std::string> texts;
  for (const Json& one : json.is_array() ? json : Json::array({json})) {
    if (!one.is_string() && !(takes_any_scalar && (one.is_boolean() || one.is_number()))) {
      throw malformed_policy(what + " must be a string, or a list of them");
    }
    texts.push_back(one.is_string() ? one.get<std::string>() : one.dump());
    if (!platform::is_text(texts.back())) throw malformed_policy(what + " has a NUL");
  }
  if (texts.empty()) throw malformed_policy(what + " is an empty list");
  return texts;
}

// The field of that name, or else its Not form.
std::pair<const Json*, bool> either(const Json& statement, const std::string& name) {
  const bool is_not = statement.contains("Not" + name);
  if (statement.contains(name) == is_not)
    throw malformed_policy("a statement must have one of " + name + " and Not" + name);
  return {&statement.at(is_not ? "Not" + name : name), is_not};
}

bool is_name(std::string_view text) { return !text.empty() && text.find_first_of("*?: {") == text.npos; }

}  // namespace

class Policy::Reader {
 public:
  explicit Reader(std::optional<std::string_view> bucket) : bucket_(bucket) {}

  Policy read(std::string_view text) {
    const Json document = parse(text);
    require_only(document, "a policy", {"Version", "Id", "Statement"});
    const Json version = document.value("Version", Json("2008-10-17"));
    if (version != "2012-10-17" && version != "2008-10-17") throw malformed_policy("its Version must be 2012-10-17");
    takes_variables_ = version == "2012-10-17";
    const Json statements = document.value("Statement", Json::array());
    Policy policy;
    for (const Json& one : statements.is_array() ? statements : Json::array({statements}))
      policy.add(statement_in(one));
    if (policy.statements_.empty()) throw malformed_policy("it has no Statement");
    return policy;
  }

 private:
  Statement statement_in(const Json& json) {
    require_only(
        json, "a statement",
        {"Sid", "Effect", "Principal", "NotPrincipal", "Action", "NotAction", "Resource", "NotResource", "Condition"});
    const Json effect = json.value("Effect", Json());
    if (effect != "Allow" && effect != "Deny") throw malformed_policy("a statement's Effect must be Allow or Deny");
    Statement statement{.denies = effect == "Deny"};
    read_principals(json, statement);
    read_actions(json, statement);
    read_resources(json, statement);
    // Another service's conditions have keys of its own, and nothing would ask them.
    const bool is_judged =
        bucket_ || !statement.is_about_other_things || (statement.denies && statement.covers_assume_role);
    if (json.contains("Condition") && is_judged) read_conditions(json.at("Condition"), statement);
    return statement;
  }

  void read_principals(const Json& json, Statement& statement) const {
    if (!bucket_) {
      if (json.contains("Principal") || json.contains("NotPrincipal"))
        throw malformed_policy("a key's policy has no Principal");
      return;
    }
    const auto [principals, is_not] = either(json, "Principal");
    if (is_not && !statement.denies) throw malformed_policy("NotPrincipal goes only with Deny");
    statement.is_for_other_principals = is_not;
    if (*principals == "*") return;
    require_only(*principals, "a Principal other than \"*\"", {"AWS", "CanonicalUser"});
    if (principals->empty()) throw malformed_policy("a Principal is empty");
    statement.principals.clear();
    for (const auto& item : principals->items()) {
      for (const std::string& text : texts_in(item.value(), "a principal"))
        statement.principals.push_back(principal_in(text));
    }
  }

  static Principal principal_in(std::string_view text) {
    constexpr std::string_view kIam = "arn:aws:iam::";
    constexpr std::string_view kUser = "user/";
    if (text == "*") return {};
    if (is_name(text) && text.find_first_not_of("0123456789") == text.npos) return {std::string(text)};
    const size_t colon = text.starts_with(kIam) ? text.find(':', kIam.size()) : text.npos;
    if (colon != text.npos && is_name(text.substr(kIam.size(), colon - kIam.size()))) {
      std::string account(text.substr(kIam.size(), colon - kIam.size()));
      const std::string_view who = text.substr(colon + 1);
      if (who == "root") return {std::move(account)};
      if (who.starts_with(kUser) && is_name(who.substr(kUser.size())))
        return {std::move(account), std::string(who.substr(kUser.size()))};
    }
    throw malformed_policy(
        "the principal " + std::string(text) +
        " is not *, an account's number, arn:aws:iam::TENANT:root or arn:aws:iam::TENANT:user/ACCESS_KEY");
  }

  // A key's policy from AWS often also speaks of other services. Where a misspelt one would take protection away, only
  // those that are known will do.
  bool is_of_other_service(std::string_view service, bool protects) const {
    return !bucket_ && service != "s3" && (protects ? is_other_service(service) : is_name(service));
  }

  void read_actions(const Json& json, Statement& statement) const {
    const auto [actions, is_not] = either(json, "Action");
    bool lists_everything = false;
    for (const std::string& text : texts_in(*actions, "an action")) {
      const std::string pattern = platform::lower_case(text);
      lists_everything |= pattern == "*";
      statement.covers_assume_role |= matches(pattern, "sts:assumerole");
      Actions listed;
      for (size_t index = 0; index < kActionNames.size(); ++index)
        listed[index] = matches(pattern, "s3:" + platform::lower_case(kActionNames[index]));
      if (listed.none()) {
        const size_t colon = pattern.find(':');
        if (colon != pattern.npos && is_of_other_service(pattern.substr(0, colon), statement.denies != is_not))
          continue;
        if (matches_other_action(pattern)) continue;
        throw malformed_policy("the action " + text + " is not one of S3's");
      }
      statement.actions |= listed;
      if (!is_not) statement.listed_actions.push_back(listed);
    }
    if (is_not) statement.actions.flip();
    statement.covers_assume_role = !bucket_ && statement.covers_assume_role != is_not;
    statement.is_about_other_things = statement.actions.none() && (!is_not || (!bucket_ && !lists_everything));
  }

  void read_resources(const Json& json, Statement& statement) {
    constexpr std::string_view kInAnyPartition = "arn:*:s3:::";
    const auto [resources, is_not] = either(json, "Resource");
    statement.is_for_other_resources = is_not;
    bool names_a_role = false;
    for (std::string text : texts_in(*resources, "a resource")) {
      if (text.starts_with(kInAnyPartition)) text.replace(0, kInAnyPartition.size(), kArnPrefix);
      const auto fields = platform::split_list(text, ':');
      const bool is_arn = fields.size() > 2 && fields[0] == "arn" && !text.starts_with(kArnPrefix);
      names_a_role |= text == "*" || (is_arn && fields[2] == "iam");
      if (is_arn && (is_of_other_service(fields[2], statement.denies != is_not) ||
                     (!bucket_ && fields.back().starts_with("accesspoint/")))) {
        continue;
      }
      if (text != "*" && (!text.starts_with(kArnPrefix) || text == kArnPrefix)) {
        throw malformed_policy("the resource \"" + text +
                               "\" is not *, arn:aws:s3:::BUCKET or arn:aws:s3:::BUCKET/KEY");
      }
      check_variables(text);
      Pattern resource(text == "*" ? text : text.substr(kArnPrefix.size()));
      const std::string& pattern = resource.outline();
      if (bucket_ && !matches(std::string_view(pattern).substr(0, pattern.find('/')), *bucket_)) {
        throw malformed_policy("the resource \"" + text + "\" is not in this bucket, whose ARN is " +
                               std::string(kArnPrefix) + std::string(*bucket_));
      }
      count_cost(text);
      statement.resources.push_back(std::move(resource));
    }
    // Roles are only labels, so to deny one is to deny them all.
    statement.covers_assume_role &= is_not || names_a_role;
    statement.is_about_other_things |= !is_not && statement.resources.empty();
  }

  void read_conditions(const Json& json, Statement& statement) {
    if (!json.is_object()) throw malformed_policy("a Condition must be an object");
    for (const auto& operation : json.items()) {
      if (!operation.value().is_object() || operation.value().empty())
        throw malformed_policy(operation.key() + " must be an object of condition keys");
      for (const auto& key : operation.value().items()) {
        if (Pattern::has_variables(key.key()))
          throw malformed_policy("the condition key " + key.key() + " cannot have a variable");
        std::vector<std::string> values = texts_in(key.value(), "a condition's value", /*takes_any_scalar=*/true);
        for (const std::string& value : values) {
          check_variables(value);
          count_cost(value);
        }
        statement.conditions.emplace_back(operation.key(), key.key(), std::move(values));
      }
    }
  }

  // The older version would take a variable for its own letters, which nobody means.
  void check_variables(const std::string& text) const {
    if (Pattern::has_variables(text) && !takes_variables_)
      throw malformed_policy("the variable in " + text + " needs the Version 2012-10-17");
  }

  // So that one tenant's policy cannot keep the gateway from the others' requests.
  void count_cost(std::string_view pattern) {
    const size_t first = pattern.find('*');
    const std::string_view searched = first == pattern.npos ? "" : pattern.substr(first, pattern.rfind('*') - first);
    if (searched.find('?') != searched.npos) searched_bytes_ += searched.size();
    if (searched_bytes_ <= kMaxAskingPatternBytes) return;
    throw malformed_policy("its patterns that have ? between two * are together over 256 bytes");
  }

  const std::optional<std::string_view> bucket_;
  bool takes_variables_ = false;
  size_t searched_bytes_ = 0;
};

Policy Policy::for_bucket(std::string_view json, std::string_view bucket) { return Reader(bucket).read(json); }
Policy Policy::for_key(std::string_view json) { return Reader(std::nullopt).read(json); }

}  // namespace crowfly::gateway::access
