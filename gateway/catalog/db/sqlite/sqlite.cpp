#include "gateway/catalog/db/sqlite/sqlite.h"

#include <sqlite3.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <cassert>

#include "gateway/catalog/db/damage.h"
#include "gateway/catalog/db/sqlite/nonblocking_reads.h"
#include "gateway/catalog/db/sqlite/page_checksums.h"
#include "gateway/error.h"

namespace crowfly::gateway::sql {
namespace {

constexpr int kBusyTimeoutMs = 5'000;
constexpr int kCheckpointPages = 4'000;
constexpr int kMaxLogPages = 16'000;
constexpr int kStepsPerLook = 10'000;

const Command<void()> kBegin{{}, "BEGIN"};
const Command<void()> kBeginWriting{{}, "BEGIN IMMEDIATE"};
const Command<void()> kCommit{{}, "COMMIT"};
const Command<void()> kRollBack{{}, "ROLLBACK"};
const Select<std::string()> kIntegrityCheck{{}, "PRAGMA integrity_check(1)"};
const Command<void(std::string)> kVacuumInto{{}, "VACUUM INTO $1"};

// A query that used a table without naming it would miss its transaction's changes to that.
int refuse_unnamed_tables(void* preparing, int action, const char* table, const char* /*column*/, const char* schema,
                          const char* /*view*/) {
  const Statement* statement = *static_cast<const Statement**>(preparing);
  if (statement == nullptr || statement->tables.empty() || action != SQLITE_READ || schema == nullptr) return SQLITE_OK;
  const auto is_it = [table](const TableName& one) { return one.name == table; };
  return std::ranges::any_of(statement->tables, is_it) ? SQLITE_OK : SQLITE_DENY;
}

std::string uri_of(const std::filesystem::path& file, Sqlite::Role role) {
  std::string path = std::filesystem::absolute(file);
  boost::algorithm::replace_all(path, "%", "%25");
  boost::algorithm::replace_all(path, "?", "%3F");
  boost::algorithm::replace_all(path, "#", "%23");
  // Otherwise even a reader makes a log beside the file, and leaves it there.
  if (role == Sqlite::Role::copy_reader) path += "?immutable=1";
  if (role == Sqlite::Role::foreign_reader) path += "?foreign=1";
  return "file://" + path;
}

}  // namespace

class Sqlite::Prepared final : public Rows {
 public:
  Prepared(Sqlite& db, const Statement& statement) : db_(db) {
    sqlite3* handle = db.handle_.get();
    db.preparing_ = &statement;
    const int result =
        sqlite3_prepare_v3(handle, statement.sql.sqlite.c_str(), -1, SQLITE_PREPARE_PERSISTENT, &statement_, nullptr);
    db.preparing_ = nullptr;
    db.check(result);
    // SQLite numbers them as they first appear.
    for (size_t i = 1; i <= statement.parameters.size(); ++i) {
      places_.push_back(sqlite3_bind_parameter_index(statement_, fmt::format("${}", i).c_str()));
    }
  }
  Prepared(const Prepared&) = delete;
  Prepared& operator=(const Prepared&) = delete;
  ~Prepared() override { sqlite3_finalize(statement_); }

  // `keeping` is SQLITE_STATIC only if the values last until it is closed.
  OpenRows open(const Values& values, sqlite3_destructor_type keeping) {
    assert(values.size >= places_.size());
    for (auto next = values.begin(); const int place : places_) db_.check(bind(place, next.take(), keeping));
    return OpenRows(this);
  }

  bool next() override {
    const int result = sqlite3_step(statement_);
    if (result != SQLITE_ROW && result != SQLITE_DONE) db_.check(result);
    return result == SQLITE_ROW;
  }

  Value value(int column, Value::Kind kind) const override {
    sqlite3_value* value = sqlite3_column_value(statement_, column);  // Safe, since no other thread has the connection.
    if (sqlite3_value_type(value) == SQLITE_NULL) return {};
    if (kind == Value::Kind::integer) return {kind, sqlite3_value_int64(value)};
    const auto* data = static_cast<const char*>(sqlite3_value_blob(value));
    return {kind, 0, {data, static_cast<size_t>(sqlite3_value_bytes(value))}};
  }

  void close() noexcept override { sqlite3_reset(statement_); }

 private:
  int bind(int place, const Value& value, sqlite3_destructor_type keeping) {
    if (value.kind == Value::Kind::integer) return sqlite3_bind_int64(statement_, place, value.integer);
    if (value.kind == Value::Kind::null) return sqlite3_bind_null(statement_, place);
    const std::string_view bytes = value.string;
    return value.kind == Value::Kind::text
               ? sqlite3_bind_text64(statement_, place, bytes.data(), bytes.size(), keeping, SQLITE_UTF8)
               : sqlite3_bind_blob64(statement_, place, bytes.data(), bytes.size(), keeping);
  }

  Sqlite& db_;
  sqlite3_stmt* statement_ = nullptr;
  std::vector<int> places_;
};

void Sqlite::check(int result) {
  if (result == SQLITE_OK) return;
  has_failed_ = true;
  sqlite3* handle = handle_.get();
  if (result == SQLITE_FULL) throw Error(Code::insufficient_storage, "The disk that holds the catalog is full.");
  if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB)
    throw CatalogDamaged(CatalogDamaged::Place::file, sqlite3_errmsg(handle));
  throw Error(Code::internal_error, std::string("The catalog failed: ") + sqlite3_errmsg(handle));
}

Sqlite::Sqlite(const std::filesystem::path& file, Role role) : handle_(nullptr, sqlite3_close_v2) {
  // Counting allocations takes a lock that all connections share.
  [[maybe_unused]] static const int kConfigured = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  NonBlockingReads::prepare();
  const int access = role == Role::writer ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
  sqlite3* handle = nullptr;
  const int result = sqlite3_open_v2(uri_of(file, role).c_str(), &handle,
                                     access | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_URI, checksumming_vfs());
  handle_.reset(handle);
  check(result);
  int reserved_bytes = kChecksumBytes;  // For a new database, and for copies of any.
  check(sqlite3_file_control(handle, "main", SQLITE_FCNTL_RESERVE_BYTES, &reserved_bytes));
  sqlite3_set_authorizer(handle, refuse_unnamed_tables, static_cast<void*>(&preparing_));
  sqlite3_busy_timeout(handle, kBusyTimeoutMs);
  run_script("PRAGMA temp_store = MEMORY; PRAGMA cache_size = -8192");
  if (role == Role::nonblocking_reader) {
    run_script("SELECT count(*) FROM sqlite_schema");  // Opens the log, and reads the schema.
    sqlite3_busy_timeout(handle, 0);
  }
  if (role != Role::writer) {
    run_script("PRAGMA synchronous = OFF");  // For its copies.
    return;
  }
  run_script("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF");
  run_script("PRAGMA journal_size_limit = 134217728");  // The log grows without a limit during a copy.
  const auto note_log_size = [](void* pages, sqlite3*, const char*, int now) {
    *static_cast<int*>(pages) = now;
    return SQLITE_OK;
  };
  sqlite3_wal_hook(handle, note_log_size, &log_pages_);
}

Sqlite::~Sqlite() = default;

Sqlite::Prepared& Sqlite::prepared(const Statement& statement) {
  std::unique_ptr<Prepared>& kept = prepared_[statement.id];
  if (!kept) kept = std::make_unique<Prepared>(*this, statement);
  return *kept;
}

OpenRows Sqlite::open(const Statement& statement, const Values& values) {
  return prepared(statement).open(values, SQLITE_TRANSIENT);
}

void Sqlite::send(const Statement& write, const Values& values) { prepared(write).open(values, SQLITE_STATIC)->next(); }

void Sqlite::begin_reading() {
  if (sqlite3_get_autocommit(handle_.get()) != 0) send(kBegin, {});
}

void Sqlite::begin_writing() {
  has_failed_ = false;
  send(kBeginWriting, {});
}

void Sqlite::commit() { send(kCommit, {}); }

// A rollback that fails leaves the transaction open, so the next BEGIN fails too, and comes back here.
void Sqlite::abandon() noexcept try {
  if (sqlite3_get_autocommit(handle_.get()) == 0) send(kRollBack, {});
} catch (const Error&) {  // NOLINT(bugprone-empty-catch)
}

bool Sqlite::sync_log() {
  sqlite3_file* log = nullptr;
  sqlite3_file_control(handle_.get(), "main", SQLITE_FCNTL_JOURNAL_POINTER, static_cast<void*>(&log));
  return log != nullptr && log->pMethods != nullptr && log->pMethods->xSync(log, SQLITE_SYNC_NORMAL) == SQLITE_OK;
}

bool Sqlite::failed_to_sync() const { return sqlite3_extended_errcode(handle_.get()) == SQLITE_IOERR_FSYNC; }
bool Sqlite::broke_a_constraint() const { return sqlite3_errcode(handle_.get()) == SQLITE_CONSTRAINT; }

void Sqlite::run_script(const std::string& text) {
  check(sqlite3_exec(handle_.get(), text.c_str(), nullptr, nullptr, nullptr));
}

void Sqlite::checkpoint_if_due(bool may_wait_for_readers) {
  if (log_pages_ < checkpointed_pages_) checkpointed_pages_ = 0;
  if (log_pages_ - checkpointed_pages_ < kCheckpointPages) return;
  // Readers that overlap without end keep a passive checkpoint from ever rewinding the log; then wait for them.
  // One that fails loses nothing.
  const int mode =
      may_wait_for_readers && log_pages_ >= kMaxLogPages ? SQLITE_CHECKPOINT_RESTART : SQLITE_CHECKPOINT_PASSIVE;
  const int result = sqlite3_wal_checkpoint_v2(handle_.get(), nullptr, mode, nullptr, nullptr);
  checkpointed_pages_ = log_pages_;
  if (result == SQLITE_CORRUPT) check(result);
}

void Sqlite::keep_log() { sqlite3_db_config(handle_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr); }

std::string Sqlite::find_corruption(const std::stop_token& stop) try {
  auto row = open(kIntegrityCheck, {});
  const std::stop_callback interrupt(stop, [this] { sqlite3_interrupt(handle_.get()); });
  if (stop.stop_requested() || !row->next()) return "";
  const std::string found(row->value(0, Value::Kind::text).string);
  return found == "ok" ? "" : boost::algorithm::replace_first_copy(found, "*** in database main ***\n", "");
} catch (const Error&) {
  if (!stop.stop_requested()) throw;
  return "";
}

// It reads only the pages that are in use, so damage to a free one stops no snapshot.
void Sqlite::copy_to(const std::filesystem::path& file, const std::stop_token& stop) try {
  const auto is_stopped = [](void* token) { return int{static_cast<std::stop_token*>(token)->stop_requested()}; };
  std::stop_token token = stop;
  sqlite3_progress_handler(handle_.get(), kStepsPerLook, is_stopped, &token);
  const auto forget = [](sqlite3* handle) { sqlite3_progress_handler(handle, 0, nullptr, nullptr); };
  const std::unique_ptr<sqlite3, decltype(forget)> watched(handle_.get(), forget);
  send(kVacuumInto, encode(1, std::filesystem::absolute(file).string()));
} catch (const Error&) {
  if (!stop.stop_requested()) throw;
  throw Error(Code::service_unavailable, "The copy of the catalog was cut short.");
}

}  // namespace crowfly::gateway::sql
