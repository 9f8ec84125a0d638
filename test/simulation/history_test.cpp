#include "test/simulation/history.h"

#include <vector>

#include "test/support/catch.h"

namespace crowfly::simulation {
namespace {

using enum Operation::Kind;

Operation done(Operation::Kind kind, Value value, int began, int ended, unsigned loose_writes = 0) {
  return {kind, value, std::chrono::seconds(began), std::chrono::seconds(ended), loose_writes};
}

Operation unanswered(Value value, int began) {
  return {Operation::Kind::write, value, std::chrono::seconds(began), {}, 1};
}

bool is_linearizable(const std::vector<Operation>& history) { return !find_anomaly(history); }

TEST_CASE("a read that overlaps a write may see either value, but later reads cannot go back") {
  CHECK(is_linearizable({done(create, 1, 0, 9), done(read, kAbsent, 1, 2), done(read, 1, 3, 4)}));
  CHECK(!is_linearizable({done(create, 1, 0, 9), done(read, 1, 1, 2), done(read, kAbsent, 3, 4)}));
}

TEST_CASE("stale, lost, early and invented values are found") {
  const auto stale = find_anomaly(std::vector{done(write, 1, 0, 1), done(write, 2, 2, 3), done(read, 1, 4, 5)});
  REQUIRE(stale);
  CHECK(stale->text() == "read of value 1 from 4.000000 to 5.000000");
  CHECK(!is_linearizable({done(write, 1, 0, 1), done(read, kAbsent, 2, 3)}));
  CHECK(!is_linearizable({done(read, 1, 0, 1), done(write, 1, 2, 3)}));
  CHECK(!is_linearizable({done(read, 7, 0, 1)}));
}

TEST_CASE("writes that overlap take either order, but only one") {
  std::vector history{done(write, 1, 0, 5), done(write, 2, 1, 4), done(read, 1, 6, 7)};
  CHECK(is_linearizable(history));
  history.push_back(done(read, 2, 8, 9));
  CHECK(!is_linearizable(history));
}

TEST_CASE("an unanswered write lands late or never, and once") {
  CHECK(is_linearizable({unanswered(1, 0), done(read, kAbsent, 1, 2)}));
  CHECK(!is_linearizable({done(read, 1, 0, 1), unanswered(1, 2)}));
  std::vector history{unanswered(1, 0), done(write, 2, 1, 2), done(read, 1, 3, 4), done(write, 3, 5, 6)};
  CHECK(is_linearizable(history));
  history.push_back(done(read, 1, 7, 8));
  CHECK(!is_linearizable(history));
}

TEST_CASE("a write that was sent twice may land twice") {
  CHECK(is_linearizable({done(write, 1, 0, 1, 1), done(write, 2, 2, 3), done(read, 1, 4, 5)}));
}

TEST_CASE("only one of two creations wins, and the loser must have had a reason") {
  CHECK(is_linearizable({done(create, 1, 0, 3), done(refused_create, 2, 1, 2)}));
  CHECK(!is_linearizable({done(create, 1, 0, 3), done(create, 2, 1, 2)}));
  CHECK(!is_linearizable({done(refused_create, 2, 1, 2)}));
  CHECK(is_linearizable({unanswered(1, 0), done(refused_create, 2, 1, 2), done(read, 1, 3, 4)}));
}

}  // namespace
}  // namespace crowfly::simulation
