#include "gateway/store/lifecycle_runner.h"
#include "test/gateway/store/rig.h"

using namespace crowfly;
using namespace crowfly::gateway;
using std::chrono::days;

namespace {

constexpr WallTime kMidnight = std::chrono::sys_days(std::chrono::year(2020) / 1 / 15);
constexpr WallTime kMorning = kMidnight + 10h;

LifecycleRule rule_with(const std::function<void(LifecycleRule&)>& fill) {
  LifecycleRule rule{"rule", true};
  fill(rule);
  return rule;
}

struct LifecycleRig : Rig {
  sql::Sqlite db{folder.path() / "catalog.db", sql::Sqlite::Role::writer};

  // Whatever was just made seems to date from `time`.
  void backdate(WallTime time) {
    db.run_script(
        fmt::format("UPDATE objects SET modified_at = {0} WHERE modified_at > {1}; "
                    "UPDATE history SET modified_at = {0} WHERE modified_at > {1}; "
                    "UPDATE uploads SET initiated_at = {0} WHERE initiated_at > {1}",
                    time.time_since_epoch().count(), (wall_time() - 1h).time_since_epoch().count()));
  }
  void put_at(WallTime time, const std::string& key, const std::string& text = "data", const Metadata& metadata = {}) {
    TextSource source(text);
    wait([&] { return running->store.put({"bucket", key}, source, metadata, {}); });
    backdate(time);
  }
  void put_many(const std::function<std::string(int)>& key, int count) {
    wait([&] {
      Future<Stored> last;
      for (int i = 0; i < count; ++i) {
        last = catalog.objects.commit(
            {Destination{"bucket", key(i)}, NewBlob{}, Summary{0, "etag"}, Metadata{}, WriteCondition{}});
      }
      return last;
    });
    backdate(kMorning);
  }
  void set_versioning(Versioning versioning) {
    wait([&] { return catalog.objects.set_versioning("bucket", versioning); });
  }
  void set_rules(const LifecycleRules& rules) {
    wait([&] { return catalog.objects.set_lifecycle("bucket", rules); });
  }

  // Returns the most that one batch removed.
  size_t pass_at(WallTime time) {
    size_t most = 0;
    for (LifecycleProgress progress{LifecycleCursor()}; progress.next;) {
      progress = wait([&] { return catalog.maintenance.apply_lifecycle(*progress.next, time); });
      most = std::max(most, progress.due);
    }
    audit();
    return most;
  }

  // Each version's key, with its size or with "-" for a delete marker.
  std::string versions() {
    std::string text;
    for (const auto& entry :
         wait([&] { return catalog.objects.list_versions({.bucket = "bucket", .limit = 1000}); }).entries) {
      text += entry.object.key + (entry.is_marker ? "-" : std::to_string(entry.object.summary.size)) + ' ';
    }
    return text;
  }
};

}  // namespace

TEST_CASE_METHOD(LifecycleRig, "an object expires at the midnight after its days, and not before") {
  put_at(kMorning, "a");
  set_rules({rule_with([](auto& rule) { rule.expiry_days = 3; })});
  pass_at(kMidnight + days(4) - 1ms);
  CHECK(versions() == "a4 ");
  pass_at(kMidnight + days(4));
  CHECK(versions().empty());
  CHECK(audit()["live"] == 0);
}

TEST_CASE_METHOD(LifecycleRig, "a rule takes only what meets all of its filter") {
  const Metadata tagged{{}, {{"k", "v"}, {"other", "1"}}};
  for (const char* key : {"a", "b/x", "b0", "c/x", "d/x", "d/y/x", "e"}) put_at(kMorning, key);
  for (const char* text : {"22", "333", "4444"}) put_at(kMorning, std::string("t/") + text, text, tagged);
  put_at(kMorning, "t/untagged", "333");
  put_at(kMorning, "t/value", "333", {{}, {{"k", "w"}}});
  LifecycleRules rules;
  for (const char* prefix : {"d/y/", "b/", "c/", "d/", "t/", "z"}) {
    rules.push_back(rule_with([&](auto& rule) {
      rule.prefix = prefix;
      rule.expiry_date = kMidnight;
    }));
  }
  rules[2].enabled = false;
  rules[4].tags = {{"k", "v"}};
  rules[4].larger_than = 2;
  rules[4].smaller_than = 4;
  set_rules(rules);
  pass_at(kMorning);
  CHECK(versions() == "a4 b04 c/x4 e4 t/222 t/44444 t/untagged3 t/value3 ");
}

TEST_CASE_METHOD(LifecycleRig, "expiry hides a version, and destroys only a suspended bucket's null version") {
  put_at(kMorning, "null");
  set_versioning(Versioning::enabled);
  put_at(kMorning, "version");
  const bool suspended = GENERATE(false, true);
  if (suspended) set_versioning(Versioning::suspended);
  set_rules({rule_with([](auto& rule) { rule.expiry_days = 1; })});
  pass_at(kMorning + days(2));
  CHECK(versions() == (suspended ? "null- version- version4 " : "null- null4 version- version4 "));
  pass_at(kMorning + days(400));
  CHECK(versions() == (suspended ? "version- version4 " : "null- null4 version- version4 "));
}

TEST_CASE_METHOD(LifecycleRig, "an old version's days count from when it was superseded") {
  set_versioning(Versioning::enabled);
  put_at(kMorning - days(100), "a", "1");
  put_at(kMorning, "a", "22");
  put_at(kMorning + days(5), "a", "333");
  set_rules({rule_with([](auto& rule) { rule.noncurrent_days = 2; })});
  pass_at(kMidnight + days(3) - 1ms);
  CHECK(versions() == "a3 a2 a1 ");
  pass_at(kMidnight + days(3));
  CHECK(versions() == "a3 a2 ");
  pass_at(kMidnight + days(1000));
  CHECK(versions() == "a3 ");
}

TEST_CASE_METHOD(LifecycleRig, "the newest old versions are kept, under an object or a marker") {
  set_versioning(Versioning::enabled);
  for (const char* text : {"1", "22", "333", "4444"}) {
    put_at(kMorning, "a", text);
    put_at(kMorning, "b", text);
  }
  remove("b");
  backdate(kMorning);
  set_rules({rule_with([](auto& rule) {
    rule.noncurrent_days = 1;
    rule.noncurrent_kept = 2;
    rule.removes_lone_markers = true;
  })});
  pass_at(kMorning + days(9));
  CHECK(versions() == "a4 a3 a2 b- b4 b3 ");
}

TEST_CASE_METHOD(LifecycleRig, "a locked version stays, and its marker with it, until the lock ends") {
  set_versioning(Versioning::enabled);
  wait([&] { return catalog.objects.set_object_lock("bucket", std::nullopt); });
  put_at(kMorning, "held", "1", {{}, {}, Lock{std::nullopt, true}});
  put_at(kMorning, "kept", "1", {{}, {}, Lock{Retention{RetentionMode::governance, kMorning + days(50)}}});
  set_rules({rule_with([](auto& rule) { rule.expiry_days = rule.noncurrent_days = 1; })});
  for (const int day : {2, 10, 49}) pass_at(kMorning + days(day));
  CHECK(versions() == "held- held1 kept- kept1 ");
  for (const int day : {50, 50}) pass_at(kMorning + days(day));
  CHECK(versions() == "held- held1 ");
}

TEST_CASE_METHOD(LifecycleRig, "an abandoned upload goes with its parts") {
  for (const char* key : {"kept", "tmp/a", "tmp/a"}) {
    const Upload upload = wait([&] { return catalog.objects.create_upload("bucket", {key}); });
    TextSource source("part");
    wait([&] { return running->store.put({"bucket", key, upload.id, 1}, source, {}, {}); });
  }
  put_at(kMorning, "tmp/object");
  set_rules({rule_with([](auto& rule) {
    rule.prefix = "tmp/";
    rule.upload_days = 1;
  })});
  CHECK(pass_at(kMidnight + days(2) - 1ms) == 0);
  CHECK(pass_at(kMidnight + days(2)) == 2);
  CHECK(audit()["live"] == 2);
  CHECK(count_of("uploads") == 1);
}

TEST_CASE_METHOD(LifecycleRig, "a batch is bounded, even within one key, and none is missed") {
  set_versioning(Versioning::enabled);
  put_many([](int i) { return i % 2 == 0 ? "one" : "many/" + std::to_string(i); }, 2'600);
  set_rules({rule_with([](auto& rule) { rule.expiry_days = rule.noncurrent_days = 1; })});
  CHECK(pass_at(kMorning + days(2)) == 500);
  CHECK(count_of("objects") == 0);
  CHECK(count_of("history") == 2 * 1'301);
  for (const int day : {4, 4}) CHECK(pass_at(kMorning + days(day)) <= 500);
  CHECK(versions().empty());
}

TEST_CASE_METHOD(LifecycleRig, "what changes after a survey is judged again") {
  put_at(kMorning, "a");
  set_rules({rule_with([](auto& rule) { rule.expiry_days = 1; })});
  CHECK(wait([&] { return catalog.maintenance.survey_lifecycle({}, wall_time()); }).due == 1);
  put("a", "fresh");
  CHECK(wait([&] { return catalog.maintenance.apply_lifecycle({}, wall_time()); }).due == 0);
  CHECK(versions() == "a5 ");
}

TEST_CASE_METHOD(LifecycleRig, "the runner rests for a hundred times as long as it searched") {
  set_rules({rule_with([](auto& rule) { rule.expiry_days = 1; })});
  LifecycleRunner runner(catalog.maintenance, [this] { return now += 1s; });
  const auto tend_after = [&](std::chrono::seconds time) {
    put_at(kMorning, "a");
    now += time;
    wait([&] { return runner.run_once(wall_time()); });
    return versions();
  };
  CHECK(tend_after(0s).empty());
  CHECK(tend_after(100s) == "a4 ");
  CHECK(tend_after(400s).empty());
}
