#include "gateway/access/policy/policy.h"

#include "gateway/access/policy/wildcard.h"

namespace crowfly::gateway::access {

Policy Policy::denying_all() {
  Statement statement{.denies = true, .resources = {Pattern("*")}};
  statement.actions.set();
  Policy policy;
  policy.add(std::move(statement));
  return policy;
}

void Policy::add(Statement statement) {
  const bool is_for_everyone =
      std::ranges::any_of(statement.principals, [](const Principal& one) { return one.account.empty(); });
  is_public_ |= !statement.denies && is_for_everyone &&
                std::ranges::none_of(statement.conditions, &Condition::fixes_the_principal);
  for (const Condition& condition : statement.conditions)
    kinds_asked_ |= 1U << static_cast<unsigned>(condition.fact().kind);
  statements_.push_back(std::move(statement));
}

Policy::Verdict Policy::Statement::verdict_for(const Account* account, std::string_view access_key) const {
  Verdict named = Verdict::silent;
  for (const Principal& one : principals) {
    const bool is_its = account != nullptr && account->is_called(one.account);
    if (one.account.empty() || (is_its && one.access_key == access_key)) named = Verdict::allows;
    if (is_its && one.access_key.empty()) named = std::max(named, Verdict::allows_account);
  }
  if (!denies) return named;
  return (named == Verdict::silent) == is_for_other_principals ? Verdict::denies : Verdict::silent;
}

Policy::Verdict Policy::judge(const Question& question) const {
  const auto is_resource = [&](const Pattern& one) { return one.matches(question.resource, question.facts); };
  const auto holds = [&](const Condition& condition) { return condition.holds(question.facts); };
  Verdict verdict = Verdict::silent;
  for (const Statement& statement : statements_) {
    if (!statement.actions[question.action.index()]) continue;
    const Verdict its = statement.verdict_for(question.account, question.access_key);
    if (its > verdict && std::ranges::any_of(statement.resources, is_resource) != statement.is_for_other_resources &&
        std::ranges::all_of(statement.conditions, holds)) {
      verdict = its;
    }
  }
  return verdict;
}

Policy::Verdict Policy::at_best(const Account* account, std::string_view access_key, Action action) const {
  Verdict verdict = Verdict::silent;
  for (const Statement& statement : statements_) {
    if (statement.denies || !statement.actions[action.index()]) continue;
    verdict = std::max(verdict, statement.verdict_for(account, access_key));
  }
  return verdict;
}

bool Policy::has_use_for(Action action) const {
  // A pattern without a ? that matches another's text matches all that the other does.
  const auto is_denied = [&](std::string_view allowed) {
    const auto covers = [&](const Pattern& one) {
      return one.outline() == "*/*" ||
             (one.outline().find('?') == std::string::npos && matches(one.outline(), allowed));
    };
    return std::ranges::any_of(statements_, [&](const Statement& one) {
      return one.denies && one.actions[action.index()] && one.conditions.empty() && !one.is_for_other_resources &&
             std::ranges::any_of(one.resources, covers);
    });
  };
  return std::ranges::any_of(statements_, [&](const Statement& one) {
    if (one.denies || !one.actions[action.index()]) return false;
    return one.is_for_other_resources ? !is_denied("*")
                                      : !std::ranges::all_of(one.resources, is_denied, &Pattern::outline);
  });
}

bool Policy::denies_assume_role(const Facts& facts) const {
  return std::ranges::any_of(statements_, [&](const Statement& one) {
    return one.denies && one.covers_assume_role &&
           std::ranges::all_of(one.conditions, [&](const Condition& condition) { return condition.holds(facts); });
  });
}

}  // namespace crowfly::gateway::access
