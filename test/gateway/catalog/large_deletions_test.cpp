// Deletions of more rows than one transaction holds. SQL stands in for uploading so many parts.

#include "gateway/catalog/steps.h"
#include "test/gateway/store/rig.h"

namespace crowfly::gateway {
namespace {

struct LargeRig : Rig {
  // `statement` may use the numbers `n` from 1 to 55,000.
  void run_with_numbers(const std::string& statement) {
    db.run_script("WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 55000) " +
                  statement);
  }
  uint64_t value(const std::string& query) { return sql::Transaction(db).value(sql::Select<uint64_t()>{{}, query}); }
  uint64_t commits() { return value("SELECT max(number) FROM changes"); }

  sql::Sqlite db{folder.path() / "catalog.db", sql::Sqlite::Role::writer};
};

TEST_CASE_METHOD(LargeRig, "objects of many parts are deleted in several transactions, with an outcome for each key") {
  for (const char* key : {"a", "b", "c", "kept"}) put(key, "data");
  run_with_numbers("INSERT INTO pieces SELECT row, object_end + n, 1, blob, 0 FROM pieces, numbers");
  db.run_script("UPDATE blobs SET refs = 55001");
  const uint64_t before = commits();
  const std::vector<Deletion> deletions{{"a"}, {"b"}, {.key = "kept", .etag_in = {{"other"}}}, {"c"}};
  const auto deleted = wait([&] { return catalog.objects.delete_objects("bucket", deletions, false); });
  REQUIRE(deleted.size() == 4);
  for (size_t i = 0; i < deleted.size(); ++i) CHECK(deleted[i].refusal.has_value() == (i == 2));
  CHECK(commits() == before + 2);
  CHECK(value("SELECT count(*) FROM pieces") == 55'001);
  CHECK(value("SELECT count(*) FROM retirements") == 3);
}

TEST_CASE_METHOD(LargeRig, "a bucket with many unfinished parts is deleted in several transactions") {
  for (const char* key : {"a", "b", "c"}) wait([&] { return catalog.objects.create_upload("bucket", {.key = key}); });
  run_with_numbers(
      "INSERT INTO parts (upload, number, row, size, etag, modified_at, checksum) "
      "SELECT id, n, n, 0, 'etag', 0, x'' FROM uploads, numbers");
  const uint64_t before = commits();
  wait([&] { return catalog.objects.delete_bucket("bucket"); });
  CHECK(commits() == before + 2);
  for (const std::string table : {"parts", "uploads", "buckets"}) CHECK(value("SELECT count(*) FROM " + table) == 0);
}

}  // namespace
}  // namespace crowfly::gateway
