#include <fmt/format.h>

#include <cmath>
#include <map>

#include "gateway/access/policy/statement_checks.h"
#include "platform/text.h"

namespace crowfly::gateway::access {
namespace {

using Kind = Fact::Kind;
using Test = Condition::Test;
using Values = std::vector<std::string>;

constexpr size_t kMaxValuesTried = 256;  // Each is compared with all the others.

// The values that a fact can have, if not just any. In a form, # stands for a digit, % for a hex digit, and a final +
// for an access key's id.
struct Domain {
  Values forms;
  std::string in_words;  // Empty if the forms are the values themselves.
};

Domain domain_of(const Fact& fact) {
  switch (fact.kind) {
    case Kind::secure_transport:
    case Kind::is_aws_service:
    case Kind::creates_object:
      return {Values{"true", "false"}, ""};
    case Kind::principal_type:
      return {Values{"Account", "User", "AssumedRole", "Anonymous"}, ""};
    case Kind::lock_mode:
      return {Values{"GOVERNANCE", "COMPLIANCE"}, ""};
    case Kind::legal_hold:
      return {Values{"ON", "OFF"}, ""};
    case Kind::auth_type:
      return {Values{"REST-HEADER", "REST-QUERY-STRING", "POST"}, ""};
    case Kind::signature_version:
      return {Values{"AWS4-HMAC-SHA256", "AWS"}, ""};
    case Kind::principal_account:
      return {Values{"############", "anonymous"}, "an account's number of 12 digits, or anonymous"};
    case Kind::resource_account:
      return {Values{"############"}, "an account's number of 12 digits"};
    case Kind::principal_arn:
      return {Values{"arn:aws:iam::############:user/+"}, "arn:aws:iam::ACCOUNT_NUMBER:user/ACCESS_KEY"};
    case Kind::access_key:
      return {Values{"+"}, "an access key's id"};
    case Kind::version_id:
      return {Values{"%%%%%%%%%%%%%%%%", "null"}, "16 hex digits, or null"};
    case Kind::write_header:
      if (fact.name == "x-amz-acl") {
        return {Values{"private", "public-read", "public-read-write", "authenticated-read", "aws-exec-read",
                       "bucket-owner-read", "bucket-owner-full-control", "log-delivery-write"},
                ""};
      }
      if (fact.name == "x-amz-metadata-directive") return {Values{"COPY", "REPLACE"}, ""};
      if (fact.name == "x-amz-server-side-encryption") return {Values{"AES256", "aws:kms", "aws:kms:dsse"}, ""};
      if (fact.name.ends_with("-customer-algorithm")) return {Values{"AES256"}, ""};
      return {};
    default:
      return {};
  }
}

bool fits(char letter, char place) {
  const bool is_digit = letter >= '0' && letter <= '9';
  if (place == '#') return is_digit;
  if (place == '%') return is_digit || (letter >= 'a' && letter <= 'f');
  return place == '+' ? letter != ':' && letter != ' ' : letter == place;
}

// Bit N of `reached` says that the value so far can match the form's first N places.
bool can_match(std::string_view value, bool has_wildcards, std::string_view form) {
  const uint64_t end = uint64_t{1} << form.size();
  uint64_t reached = 1;
  for (const char letter : value) {
    if (has_wildcards && letter == '*') {
      for (size_t place = 0; place < form.size(); ++place) reached |= (reached << 1) & (2 * end - 1);
      continue;
    }
    const auto takes = [&](char place) { return (has_wildcards && letter == '?') || fits(letter, place); };
    uint64_t next = form.ends_with('+') && takes('+') ? reached & end : 0;
    for (size_t place = 0; place < form.size(); ++place) {
      if (takes(form[place])) next |= (reached & (uint64_t{1} << place)) << 1;
    }
    reached = next;
  }
  return (reached & end) != 0;
}

bool is_account(Kind kind) { return kind == Kind::principal_account || kind == Kind::resource_account; }

void check_value(const Condition& condition, const Domain& domain, const std::string& value, bool denies) {
  const Fact& fact = condition.fact();
  const Test test = condition.test();
  const auto never = [&](const std::string& what_it_is) {
    return malformed_policy(fmt::format("{} can never be \"{}\"; it is {}", condition.key(), value, what_it_is));
  };
  if (test == Test::null || (test == Test::number && is_account(fact.kind))) return;
  if (test == Test::address && platform::lower_case(value).starts_with("::ffff:"))
    throw never("a plain IPv4 address for such a peer");
  const bool ignores_case = test == Test::equal_in_any_case || test == Test::boolean;
  const auto is_form = [&](const std::string& form) {
    return can_match(value, test == Test::like, ignores_case ? platform::lower_case(form) : form);
  };
  if (!domain.forms.empty() && std::ranges::none_of(domain.forms, is_form))
    throw never(domain.in_words.empty() ? fmt::format("{}", fmt::join(domain.forms, " or ")) : domain.in_words);
  const bool is_header = fact.kind == Kind::write_header;
  if (fact.name == (is_header ? "x-amz-copy-source" : "prefix") && (is_header || fact.kind == Kind::listing))
    check_spelling(value, fmt::format("the value \"{}\" of {}", value, condition.key()));
  if (is_header && fact.name == "x-amz-copy-source" && !kinds_matching(value, std::nullopt).objects)
    throw never("BUCKET/KEY, with nothing before that");
  const bool is_equality = test == Test::equal || test == Test::equal_in_any_case;
  if (denies && is_equality && !condition.is_negated() && value.find('*') != value.npos &&
      !(is_header && fact.name.starts_with("if-"))) {
    throw malformed_policy(fmt::format(
        "the * in \"{}\" is no wildcard when {} is compared for equality; use StringLike", value, condition.key()));
  }
}

// Requires a value that check_value() has passed.
void add_principal(const Condition& condition, const std::string& value, std::set<Policy::Principal>& named) {
  const bool is_like = condition.test() == Test::like;
  if (!is_like && condition.test() != Test::equal) return;
  const auto exact = [is_like](const std::string& text) {
    return is_like && text.find_first_of("*?") != text.npos ? "" : text;
  };
  const Kind kind = condition.fact().kind;
  Policy::Principal principal;
  if (is_account(kind) && value != "anonymous") principal.account = exact(value);
  if (kind == Kind::access_key) principal.access_key = exact(value);
  constexpr std::string_view kStart = "arn:aws:iam::";
  constexpr std::string_view kUser = ":user/";
  if (const size_t user = value.find(kUser); kind == Kind::principal_arn && user != value.npos) {
    if (value.starts_with(kStart)) principal.account = exact(value.substr(kStart.size(), user - kStart.size()));
    principal.access_key = exact(value.substr(user + kUser.size()));
  }
  if (principal != Policy::Principal()) named.insert(principal);
}

// AWS's way to keep a bucket to one user also excepts the account's root, whose user id is the account's number.
bool is_accounts_root(const Condition& condition, const std::string& value) {
  const Kind kind = condition.fact().kind;
  return (kind == Kind::principal_arn && can_match(value, false, "arn:aws:iam::############:root")) ||
         (kind == Kind::access_key && can_match(value, false, "############"));
}

using Conditions = std::vector<const Condition*>;  // Of one fact.

bool holds_for(const Condition& condition, const Values& found) {
  return condition.holds([&found](const Fact&) { return found; });
}

// If any value meets all the conditions, one of these does. Nothing if that is not known.
std::optional<Values> values_to_try(const Conditions& conditions) {
  const Domain domain = domain_of(conditions[0]->fact());
  if (!domain.forms.empty() && domain.in_words.empty()) return domain.forms;
  Values numbers{"0"};
  bool has_only_numbers = true;
  for (const Condition* condition : conditions) {
    const Test test = condition->test();
    if (test == Test::equal && !condition->is_negated()) return condition->values();
    if (test == Test::null && !holds_for(*condition, {"0"})) return Values();
    has_only_numbers &= test == Test::number || test == Test::date || test == Test::null;
    for (const double number : condition->numbers()) {
      for (const double near : {std::nextafter(number, -HUGE_VAL), number, std::nextafter(number, HUGE_VAL)})
        numbers.push_back(fmt::format("{}", near));
    }
  }
  return has_only_numbers ? std::optional(numbers) : std::nullopt;
}

bool can_be_absent(const Fact& fact, bool denies) {
  // A listing without a prefix has an empty one, so such a Deny would stop only HeadBucket.
  if (fact.kind == Kind::listing && fact.name == "prefix") return !denies;
  return fact.kind != Kind::source_ip && fact.kind != Kind::secure_transport && fact.kind != Kind::time &&
         !is_account(fact.kind);
}

void check_together(const Conditions& conditions, bool denies) {
  const Fact& fact = conditions[0]->fact();
  if (fact.kind == Kind::request_tag_keys) return;  // It has several values at once.
  if (std::ranges::any_of(conditions, &Condition::has_variables)) return;
  const auto all_hold = [&](const Values& found) {
    return std::ranges::all_of(conditions, [&](const Condition* one) { return holds_for(*one, found); });
  };
  const bool holds_if_absent = all_hold({});
  if (holds_if_absent && can_be_absent(fact, denies)) return;
  const std::optional<Values> values = values_to_try(conditions);
  if (!values || values->size() > kMaxValuesTried) return;
  if (std::ranges::any_of(*values, [&](const std::string& value) { return all_hold({value}); })) return;
  throw malformed_policy("no value of " + conditions[0]->key() + " meets all of a statement's conditions on it" +
                         (holds_if_absent ? ", and it is never absent" : ""));
}

}  // namespace

bool applies_to(const Fact& fact, std::string_view action) {
  const auto has = [action](std::string_view word) { return action.find(word) != action.npos; };
  const bool writes_object = action.starts_with("PutObject");
  switch (fact.kind) {
    case Kind::listing:
      return action.starts_with("ListBucket");
    case Kind::version_id:
      return has("ObjectVersion") || has("Retention") || has("LegalHold");
    case Kind::existing_tag:
      return is_on_objects(action) && action != "PutObject";
    case Kind::request_tag:
    case Kind::request_tag_keys:
    case Kind::creates_object:
    case Kind::lock_mode:
    case Kind::lock_until:
    case Kind::lock_days_left:
    case Kind::legal_hold:
      return writes_object;
    case Kind::write_header:
      if (fact.name == "x-amz-acl" || fact.name.starts_with("x-amz-grant-"))
        return writes_object || action == "PutBucketAcl" || action == "CreateBucket";
      if (fact.name == "x-amz-object-ownership") return action == "CreateBucket";
      if (fact.name.starts_with("if-") || fact.name.ends_with("-customer-algorithm")) return is_on_objects(action);
      return writes_object || (fact.name == "x-amz-copy-source" && action.starts_with("GetObject"));
    default:
      return true;
  }
}

void check_conditions(const Policy::Statement& statement, std::set<Policy::Principal>& named) {
  std::map<std::pair<Kind, std::string>, Conditions> by_fact;
  for (const Condition& condition : statement.conditions) {
    const Fact& fact = condition.fact();
    if (fact.name.find_first_of("*?") != fact.name.npos)
      throw malformed_policy("the condition key " + condition.key() + " must name one tag, without wildcards");
    const Domain domain = domain_of(fact);
    for (const std::string& value : condition.values()) {
      // An exception that is for nobody takes nothing from a Deny.
      if (statement.denies && condition.is_negated() && is_accounts_root(condition, value)) continue;
      check_value(condition, domain, value, statement.denies);
      add_principal(condition, value, named);
    }
    by_fact[{fact.kind, fact.name}].push_back(&condition);
  }
  for (const auto& one : by_fact) check_together(one.second, statement.denies);
}

}  // namespace crowfly::gateway::access
