#pragma once

#include <bitset>

#include "gateway/access/policy/action.h"
#include "gateway/access/policy/condition.h"

namespace crowfly::gateway::access {

inline constexpr std::string_view kArnPrefix = "arn:aws:s3:::";
inline constexpr size_t kMaxPolicyBytes = 20 << 10;

// The names that a policy can call a tenant by.
struct Account {
  bool is_called(std::string_view text) const { return text == number || text == canonical_id || text == name; }

  std::string number;
  std::string canonical_id;
  std::string name;
};

struct Question {
  const Account* account = nullptr;  // Null for a request that is not signed.
  std::string_view access_key;
  Action action;
  std::string_view resource;  // BUCKET or BUCKET/KEY.
  const Facts& facts;
};

// A bucket's or a key's, in AWS's language (docs/reference/policies.md). Any thread may call it.
class Policy {
 public:
  // From the weakest. A grant to a whole account leaves it to each key's own policy.
  enum class Verdict { silent, allows_account, allows, denies };

  using Actions = std::bitset<kActionNames.size()>;

  struct Principal {
    auto operator<=>(const Principal&) const = default;

    std::string account;     // Any of its names. Empty for everyone.
    std::string access_key;  // Empty for all the account's.
  };

  struct Statement {
    Verdict verdict_for(const Account* account, std::string_view access_key) const;

    bool denies = false;
    std::vector<Principal> principals{Principal()};
    bool is_for_other_principals = false;
    Actions actions;
    std::vector<Actions> listed_actions;  // What each entry of an Action stands for. None for a NotAction.
    std::vector<Pattern> resources;
    bool is_for_other_resources = false;
    std::vector<Condition> conditions;
    bool covers_assume_role = false;
    bool is_about_other_things = false;  // All its actions, or all its resources, are ones that only AWS has.
  };

  // These throw Error for all that they could not evaluate.
  static Policy for_bucket(std::string_view json, std::string_view bucket);
  static Policy for_key(std::string_view json);
  static Policy denying_all();

  Verdict judge(const Question& question) const;
  // The best that it could say of the action, on some resource and under some conditions.
  Verdict at_best(const Account* account, std::string_view access_key, Action action) const;
  // For a key's policy. Whether it allows the action on something that it does not plainly deny.
  bool has_use_for(Action action) const;
  bool denies_assume_role(const Facts& facts) const;  // That needs no Allow, since it can only narrow.
  const std::vector<Statement>& statements() const { return statements_; }
  bool is_public() const { return is_public_; }
  bool asks_about(Fact::Kind kind) const { return (kinds_asked_ >> static_cast<unsigned>(kind) & 1U) != 0; }

 private:
  class Reader;

  void add(Statement statement);

  std::vector<Statement> statements_;
  bool is_public_ = false;
  unsigned kinds_asked_ = 0;
};

}  // namespace crowfly::gateway::access
