// With CROWFLY_TEST_DATABASE, the URL of an empty database, the test that is tagged [both] runs on PostgreSQL.

#include <fmt/format.h>

#include <latch>

#include "gateway/catalog/db/postgres/postgres_database.h"
#include "gateway/catalog/db/sqlite/sqlite_database.h"
#include "gateway/catalog/maintenance/transfer.h"
#include "gateway/catalog/steps.h"
#include "layout/crc.h"
#include "platform/async/loop.h"
#include "test/support/catch.h"
#include "test/support/scratch_folder.h"

namespace crowfly::gateway {
namespace {

struct RunnerRig {
  using Write = std::function<void(sql::Transaction&)>;

  RunnerRig() {
    const Database::Recorder recorder{steps::prefetch_for_record, steps::record_changes};
    if (const char* url = std::getenv("CROWFLY_TEST_DATABASE")) {
      database = std::make_unique<PostgresDatabase>(url, 1, recorder, export_catalog);
    } else {
      database = std::make_unique<SqliteDatabase>(folder.path() / "catalog.db", 1, recorder);
    }
  }

  template <class Work>
  auto read(const Work& work) {
    return Loop::wait_for([&] { return database->read(work); });
  }

  // They share a transaction. Gives whether each succeeded.
  std::vector<bool> write_together(const std::vector<Write>& writes) {
    std::latch is_busy(1);
    std::latch are_queued(1);
    std::vector<Future<>> outcomes;
    Loop::wait_for([&] {
      Future<> ahead = database->write([&](sql::Transaction& /*db*/) {
        is_busy.count_down();
        are_queued.wait();
      });
      is_busy.wait();
      for (const Write& write : writes) outcomes.push_back(database->write(write));
      are_queued.count_down();
      return ahead;
    });
    std::vector<bool> succeeded;
    for (Future<>& outcome : outcomes) {
      try {
        Loop::wait_for([&] { return outcome; });
        succeeded.push_back(true);
      } catch (const Error&) {
        succeeded.push_back(false);
      }
    }
    return succeeded;
  }

  std::vector<ChangeRow> records() {
    return read([](sql::Transaction& db) { return db.every(kChanges); });
  }

  test::ScratchFolder folder;
  std::unique_ptr<Database> database;
};

RunnerRig::Write adding(const std::string& path) {
  return [path](sql::Transaction& db) { db.put(kFormerPaths, {path, layout::DeviceId{1}}); };
}

const sql::Select<std::string()> kPathsInOrder{{kFormerPaths}, "SELECT path FROM former_paths ORDER BY path"};

TEST_CASE_METHOD(RunnerRig, "a write that fails leaves nothing, and fails no other in its batch", "[both]") {
  using Paths = std::vector<std::string>;
  const auto paths = [&] { return read([](sql::Transaction& db) { return db.all(kPathsInOrder); }); };
  Paths seen;
  const Write refuses_after_sending = [&](sql::Transaction& db) {
    db.erase(kFormerPaths, "a");
    adding("refused")(db);
    steps::add_event(db, {.key = "refused"});
    seen = db.all(kPathsInOrder);
    throw Error(Code::invalid_request, "no");
  };
  CHECK(write_together({adding("a"), refuses_after_sending, adding("b")}) == std::vector{true, false, true});
  CHECK(seen == Paths{"refused"});
  CHECK(paths() == Paths{"a", "b"});
  REQUIRE(records().size() == 1);
  CHECK(records()[0].events.empty());
  std::pmr::monotonic_buffer_resource arena;
  CHECK(decode_row_changes(records()[0].changed_rows, arena).size() == 2);

  const Write breaks_a_constraint = [](sql::Transaction& db) { db.insert(kPieces, {}); };
  const Write refuses_after_a_command = [](sql::Transaction& db) {
    db.run(sql::Command<void()>{{kFormerPaths}, "DELETE FROM former_paths"});
    throw Error(Code::invalid_request, "no");
  };
  CHECK(write_together({adding("c"), breaks_a_constraint, adding("d")}) == std::vector{true, false, true});
  CHECK(write_together({adding("e"), refuses_after_a_command}) == std::vector{true, false});
  CHECK(paths() == Paths{"a", "b", "c", "d", "e"});

  CHECK(write_together({adding("a")}) == std::vector{true});
  CHECK(records().back().number == 4);

  const Write bulky = [](sql::Transaction& db) {
    db.put(kBucketSettings, {layout::BucketId{number(steps::new_row(db))}, "name", std::string(100'000, 'x')});
  };
  for (int i = 0; i < 30; ++i) write_together({bulky});
  CHECK(records().back().number == 34);
  CHECK(records().size() == 35 - records().front().number);
  CHECK((records().size() >= 11 && records().size() <= 14));
}

TEST_CASE_METHOD(RunnerRig, "a row that is rewritten takes no more memory, and can still be undone") {
  const auto device = [](sql::Transaction& db) { return number(db.at(kFormerPaths, "a").second); };
  std::set<const char*> places;
  const Write counts = [&](sql::Transaction& db) {
    for (int i = 0; i < 10; ++i) {
      db.put(kFormerPaths, {"a", layout::DeviceId{device(db) + 1}});
      places.insert(db.changes().front().row.bytes.data());
    }
  };
  const Write sends = [](sql::Transaction& db) { db.all(kPathsInOrder); };
  const Write refuses = [&](sql::Transaction& db) {
    counts(db);
    throw Error(Code::invalid_request, "no");
  };
  write_together({adding("a")});
  write_together(std::vector(20, counts));
  CHECK(places.size() == 2);
  CHECK(read(device) == 201);
  write_together({refuses, counts, refuses, refuses, counts, sends, counts, refuses, counts, counts, refuses});
  CHECK(read(device) == 251);
}

TEST_CASE_METHOD(RunnerRig, "writes that would overfill one transaction get one each") {
  const auto many = [](const std::string& start) -> Write {
    return [start](sql::Transaction& db) {
      for (int i = 0; i < 55'000; ++i) db.insert(kFormerPaths, {start + std::to_string(i), layout::DeviceId{1}});
    };
  };
  CHECK(write_together({many("a"), many("b"), adding("c")}) == std::vector{true, true, true});
  CHECK(records().back().number == 3);
  CHECK(read([](sql::Transaction& db) { return db.all(kPathsInOrder); }).size() == 110'001);
}

TEST_CASE_METHOD(RunnerRig, "a query that uses a table without naming it is refused") {
  const sql::Select<uint64_t()> count{{kBuckets}, "SELECT count(name) FROM tenants"};
  CHECK_THROWS_WITH(read([&](sql::Transaction& db) { return db.value(count); }), Catch::Contains("tenants"));
}

TEST_CASE_METHOD(RunnerRig, "each table is described as the schema has it, and as the record's format says") {
  const sql::Select<std::string()> kept{
      {},
      "SELECT t.name || '.' || c.name || ' ' || c.type FROM sqlite_schema t, pragma_table_info(t.name) c "
      "WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite_%' ORDER BY 1"};
  std::vector<std::string> described;
  for (const sql::AnyTable* table : kAllTables) {
    for (size_t column = 0; column < table->columns.size(); ++column) {
      const char* type = std::array{"", "INTEGER", "TEXT", "BLOB"}.at(static_cast<size_t>(table->kinds[column]));
      described.push_back(fmt::format("{}.{} {}", table->name, table->columns[column], type));
    }
  }
  // Records give columns by their places. If these change, so must kRecordFormat and formats.md.
  const uint32_t order = layout::crc32c(platform::bytes_of(fmt::format("{}", fmt::join(described, ","))));
  CHECK(fmt::format("{} {:08x}", kRecordFormat, order) == "11 85a51b57");
  std::ranges::sort(described);
  CHECK(described == read([&](sql::Transaction& db) { return db.all(kept); }));
}

}  // namespace
}  // namespace crowfly::gateway
