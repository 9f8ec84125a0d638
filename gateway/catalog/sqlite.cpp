#include "gateway/catalog/sqlite.h"

#include <sqlite3.h>

#include <boost/algorithm/string/replace.hpp>

#include "gateway/catalog/damage.h"
#include "gateway/catalog/haste.h"
#include "gateway/catalog/page_checksums.h"
#include "gateway/error.h"

namespace crowfly::gateway::sql {
namespace {

constexpr int kBusyTimeoutMs = 5'000;
constexpr int kCheckpointPages = 4'000;
constexpr int kMaxLogPages = 16'000;
constexpr int kStepsPerLook = 10'000;

void check(sqlite3* handle, int result) {
  if (result == SQLITE_OK) return;
  if (result == SQLITE_FULL) throw Error(Code::insufficient_storage, "The disk that holds the catalog is full.");
  if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB)
    throw CatalogDamaged(CatalogDamaged::Place::file, sqlite3_errmsg(handle));
  throw Error(Code::internal_error, std::string("The catalog failed: ") + sqlite3_errmsg(handle));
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

class Sqlite::Statement final : public Rows {
 public:
  Statement(sqlite3* handle, const char* text) {
    check(handle, sqlite3_prepare_v3(handle, text, -1, SQLITE_PREPARE_PERSISTENT, &statement_, nullptr));
  }
  Statement(const Statement&) = delete;
  Statement& operator=(const Statement&) = delete;
  ~Statement() override { sqlite3_finalize(statement_); }

  int bind(int index, const Value& value) {
    if (value.kind == Value::Kind::integer) return sqlite3_bind_int64(statement_, index, value.integer);
    if (value.kind == Value::Kind::null) return sqlite3_bind_null(statement_, index);
    const size_t size = value.string.size();
    const char* data = size == 0 ? "" : value.string.data();  // A null pointer would bind NULL.
    return value.kind == Value::Kind::text
               ? sqlite3_bind_text64(statement_, index, data, size, SQLITE_TRANSIENT, SQLITE_UTF8)
               : sqlite3_bind_blob64(statement_, index, data, size, SQLITE_TRANSIENT);
  }

  bool next() override {
    const int result = sqlite3_step(statement_);
    if (result != SQLITE_ROW && result != SQLITE_DONE) check(sqlite3_db_handle(statement_), result);
    return result == SQLITE_ROW;
  }

  bool is_null(int column) const override { return sqlite3_column_type(statement_, column) == SQLITE_NULL; }
  int64_t integer(int column) const override { return sqlite3_column_int64(statement_, column); }

  std::string_view view(int column) const override {
    sqlite3_value* value = sqlite3_column_value(statement_, column);  // Safe, since no other thread has the connection.
    const auto* data = static_cast<const char*>(sqlite3_value_blob(value));
    return {data, static_cast<size_t>(sqlite3_value_bytes(value))};
  }

  void close() noexcept override { sqlite3_reset(statement_); }

 private:
  sqlite3_stmt* statement_ = nullptr;
};

Sqlite::Sqlite(const std::filesystem::path& file, Role role) : handle_(nullptr, sqlite3_close_v2) {
  // Counting allocations takes a lock that all connections share.
  [[maybe_unused]] static const int kConfigured = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  Haste::prepare();
  const int access = role == Role::writer ? SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE : SQLITE_OPEN_READONLY;
  sqlite3* handle = nullptr;
  const int result = sqlite3_open_v2(uri_of(file, role).c_str(), &handle,
                                     access | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_URI, checksumming_vfs());
  handle_.reset(handle);
  check(handle, result);
  int reserved_bytes = kChecksumBytes;  // For a new database, and for copies of any.
  check(handle, sqlite3_file_control(handle, "main", SQLITE_FCNTL_RESERVE_BYTES, &reserved_bytes));
  sqlite3_busy_timeout(handle, kBusyTimeoutMs);
  run_script("PRAGMA temp_store = MEMORY; PRAGMA cache_size = -8192");
  if (role == Role::hasty_reader) {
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

Rows& Sqlite::open(const char* text, Values values, Fetch /*fetch*/) {
  std::unique_ptr<Statement>& statement = statements_[text];
  if (!statement) statement = std::make_unique<Statement>(handle_.get(), text);
  int index = 0;
  for (const Value& value : values) check(handle_.get(), statement->bind(++index, value));
  return *statement;
}

int Sqlite::count_changes(const char* text, Values values) {
  Query(open(text, values, Fetch::at_once)).next();
  return sqlite3_changes(handle_.get());
}

bool Sqlite::in_transaction() const { return sqlite3_get_autocommit(handle_.get()) == 0; }

bool Sqlite::failed_to_sync() const { return sqlite3_extended_errcode(handle_.get()) == SQLITE_IOERR_FSYNC; }
bool Sqlite::broke_a_constraint() const { return sqlite3_errcode(handle_.get()) == SQLITE_CONSTRAINT; }
int64_t Sqlite::rows_ever_changed() const { return sqlite3_total_changes64(handle_.get()); }

void Sqlite::run_script(const std::string& text) {
  check(handle_.get(), sqlite3_exec(handle_.get(), text.c_str(), nullptr, nullptr, nullptr));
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
  if (result == SQLITE_CORRUPT) check(handle_.get(), result);
}

void Sqlite::keep_log() { sqlite3_db_config(handle_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr); }

std::string Sqlite::find_corruption(const std::stop_token& stop) try {
  auto row = query("PRAGMA integrity_check(1)");
  const std::stop_callback interrupt(stop, [this] { sqlite3_interrupt(handle_.get()); });
  if (stop.stop_requested() || !row.next() || row.view(0) == "ok") return "";
  return boost::algorithm::replace_first_copy(row.string(0), "*** in database main ***\n", "");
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
  run("VACUUM INTO ?", std::filesystem::absolute(file).string());
} catch (const Error&) {
  if (!stop.stop_requested()) throw;
  throw Error(Code::service_unavailable, "The copy of the catalog was cut short.");
}

}  // namespace crowfly::gateway::sql
