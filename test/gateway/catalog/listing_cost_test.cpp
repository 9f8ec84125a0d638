// What a page costs is counted as the bytes that a cold catalog reads from its file, which no other load can change.

#include <fstream>

#include "test/gateway/store/rig.h"

using namespace crowfly;
using namespace crowfly::gateway;

namespace {

// Some dozens of pages. Each million rows below fill more than ten thousand.
constexpr uint64_t kFewBytes = 256 << 10;

uint64_t bytes_read_so_far() {
  std::string label;
  uint64_t bytes = 0;
  std::ifstream("/proc/self/io") >> label >> bytes;
  REQUIRE(label == "rchar:");
  return bytes;
}

// A key "a"; a million keys "keys/N"; a million delete markers "markers/N"; a million versions of "versions"; "z".
void fill(const std::filesystem::path& file) {
  {
    Catalog catalog(file, 1);
    wait([&] { return catalog.objects.create_bucket({"bucket"}); });
  }
  sql::Sqlite(file, sql::Sqlite::Role::writer).run_script(R"sql(
    PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
    CREATE TEMP VIEW million AS
      WITH RECURSIVE counting(n) AS (SELECT 1000000 UNION ALL SELECT n + 1 FROM counting LIMIT 1000000)
      SELECT n FROM counting;
    INSERT INTO objects SELECT 1, CAST(key AS BLOB), row, row, 0, 'e', 0, x'', 0, '', x'', x'', x'', x'' FROM (
      SELECT 'keys/' || n AS key, n AS row FROM million
      UNION ALL VALUES ('a', 1), ('versions', 5000000), ('z', 2));
    INSERT INTO history SELECT 1, CAST(key AS BLOB), row, row, 0, etag, 0, x'', 0, '', x'', x'', x'', x'' FROM (
      SELECT 'markers/' || n AS key, 1000000 + n AS row, '' AS etag FROM million
      UNION ALL SELECT 'versions', 5000000 - n, 'e' FROM million);
  )sql");
}

}  // namespace

TEST_CASE("a page costs little, whatever lies before it or beneath its prefixes") {
  const test::ScratchFolder folder;
  const auto file = folder.path() / "catalog.db";
  fill(file);
  const auto cheaply = [&](auto list, ListQuery query) {
    query.bucket = "bucket";
    query.limit = 10;
    Catalog catalog(file, 1);
    const uint64_t before = bytes_read_so_far();
    auto listing = wait([&] { return std::invoke(list, catalog.objects, query); });
    const uint64_t cost = bytes_read_so_far() - before;
    CAPTURE(query.prefix, query.after, query.delimiter);
    CHECK(cost > 0);
    CHECK(cost < kFewBytes);
    return listing;
  };

  const auto list_objects = [](ObjectCatalog& catalog, const ListQuery& query) {
    return catalog.list_objects(query, [](const ListedObject&, std::string&) {});
  };

  CHECK(cheaply(list_objects, {}).last == "keys/1000008");
  CHECK(cheaply(list_objects, {.after = "keys/1999998"}).entries.size() == 3);
  CHECK(cheaply(list_objects, {.prefix = "markers/"}).entries.empty());
  CHECK(cheaply(list_objects, {.delimiter = "/"}).prefixes == std::vector<std::string>{"keys/"});

  CHECK(cheaply(&ObjectCatalog::list_versions, {}).last == "keys/1000008");
  CHECK(cheaply(&ObjectCatalog::list_versions, {.delimiter = "/"}).prefixes.size() == 2);
  CHECK(cheaply(&ObjectCatalog::list_versions, {.after = "markers/1999998"}).entries.front().is_marker);
  CHECK(cheaply(&ObjectCatalog::list_versions, {.after = "versions"}).entries.size() == 1);
  CHECK(cheaply(&ObjectCatalog::list_versions, {.after = "versions", .after_version = kNullVersion}).last == "z");
  const auto middle =
      cheaply(&ObjectCatalog::list_versions, {.after = "versions", .after_version = VersionId{3'500'000}});
  CHECK(middle.entries.front().version == VersionId{3'499'999});
  const auto end = cheaply(&ObjectCatalog::list_versions, {.after = "versions", .after_version = VersionId{3'000'003}});
  CHECK(end.entries.size() == 3);
}
