#include "gateway/catalog/db/postgres/link.h"

#include <endian.h>
#include <libpq-fe.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <boost/algorithm/string.hpp>

#include "gateway/catalog/db/postgres/url.h"

namespace crowfly::gateway::sql {
namespace {

constexpr Oid kBytea = 17;
constexpr Oid kBigint = 20;
constexpr int kBinary = 1;
constexpr std::chrono::milliseconds kPollStep{250};
constexpr size_t kCopyStepBytes = 256 << 10;

std::string one_line(const char* message) {
  std::string line = boost::algorithm::trim_copy(std::string(message == nullptr ? "" : message));
  boost::algorithm::replace_all(line, "\n\t", ". ");
  boost::algorithm::replace_all(line, "\n", "; ");
  return line;
}

// By SQLSTATE, as in appendix A of PostgreSQL's manual. Away is thrown at once, since no more answers may come.
std::exception_ptr failure_of(const PGresult* result) {
  const std::string state = one_line(PQresultErrorField(result, PG_DIAG_SQLSTATE));
  const std::string severity = one_line(PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED));
  const std::string words =
      one_line(state.empty() ? PQresultErrorMessage(result) : PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
  const bool is_read_only = state == "25006";
  if (severity != "ERROR" || state.starts_with("08") || state.starts_with("57") || is_read_only) throw Away(words);
  if (state == "55P03" || state.starts_with("40")) return std::make_exception_ptr(Busy());
  if (state == "XX001" || state == "XX002")
    return std::make_exception_ptr(CatalogDamaged(CatalogDamaged::Place::postgres, words));
  if (state == "53100")
    return std::make_exception_ptr(Error(Code::insufficient_storage, "The disk that holds the catalog is full."));
  return std::make_exception_ptr(Error(Code::internal_error, "The catalog failed: " + words));
}

// libpq takes no more of a TLS record than its buffer has room for, and the socket does not show the rest.
bool has_decrypted_input(PGconn* handle) {
  const auto* tls = static_cast<const SSL*>(PQsslStruct(handle, "OpenSSL"));
  return tls != nullptr && SSL_pending(tls) > 0;
}

bool has_failed(const PGresult* result) { return PQresultStatus(result) == PGRES_FATAL_ERROR; }

template <class Number>
void append(std::string& out, Number in_network_order) {
  out.append(reinterpret_cast<const char*>(&in_network_order), sizeof in_network_order);
}

void append_value(std::string& out, const Value& value) {
  if (value.kind == Value::Kind::null) {
    append(out, UINT32_MAX);
  } else if (value.kind == Value::Kind::integer) {
    append(out, htobe32(sizeof value.integer));
    append(out, htobe64(value.integer));
  } else {
    append(out, htobe32(value.string.size()));
    out += value.string;
  }
}

Oid type_of(Value::Kind kind) { return kind == Value::Kind::integer ? kBigint : kBytea; }

}  // namespace

std::string array_of(Runs rows, size_t column, Value::Kind kind) {
  std::string array;
  append(array, htobe32(1));  // Dimensions.
  append(array, htobe32(1));  // It may have NULLs.
  append(array, htobe32(type_of(kind)));
  append(array, htobe32(rows.size()));
  append(array, htobe32(1));  // The first index.
  for (const Values& row : rows) append_value(array, row[column]);
  return array;
}

Link::Link(const std::string& url, std::chrono::milliseconds patience, Silences* silences)
    : patience_(patience),
      silences_(silences),
      silences_before_(silences == nullptr ? 0 : silences->load()),
      handle_(nullptr, PQfinish) {
  describe_database(url);
  // The URL overrides what comes before it. A standby would answer with what is out of date.
  const std::array<const char*, 5> names{"connect_timeout", "application_name", "dbname", "target_session_attrs",
                                         nullptr};
  const std::array<const char*, 5> values{"3", "crowfly", url.c_str(), "read-write", nullptr};
  handle_.reset(PQconnectdbParams(names.data(), values.data(), /*expand_dbname=*/1));
  check(PQstatus(handle_.get()) == CONNECTION_OK ? 1 : 0);
  const auto note = [](void* has_warned, const PGresult* notice) {
    *static_cast<bool*>(has_warned) |= one_line(PQresultErrorField(notice, PG_DIAG_SEVERITY_NONLOCALIZED)) == "WARNING";
  };
  PQsetNoticeReceiver(handle_.get(), note, &has_warned_);
  check(PQsetnonblocking(handle_.get(), 1) == 0 ? 1 : 0);
  check(PQenterPipelineMode(handle_.get()));
}

void Link::check(int succeeded) const {
  if (succeeded != 1) throw Away(one_line(PQerrorMessage(handle_.get())));
}

bool Link::in_transaction() const { return PQtransactionStatus(handle_.get()) != PQTRANS_IDLE; }

void Link::prepare(const std::string& name, const std::string& text, const std::vector<Value::Kind>& parameters,
                   Reader reader) {
  std::vector<Oid> types(parameters.size());
  std::ranges::transform(parameters, types.begin(), type_of);
  check(PQsendPrepare(handle_.get(), name.c_str(), text.c_str(), static_cast<int>(types.size()), types.data()));
  readers_.push_back(std::move(reader));
}

void Link::execute(const std::string& name, const Values& values, size_t count, Reader reader) {
  constexpr size_t kMostValues = 32;
  std::array<uint64_t, kMostValues> integers{};
  std::array<const char*, kMostValues> data{};
  std::array<int, kMostValues> lengths{};
  std::array<int, kMostValues> formats{};
  formats.fill(kBinary);
  auto next = values.begin();
  for (size_t i = 0; i < count; ++i) {
    const Value value = next.take();
    integers.at(i) = htobe64(value.integer);
    const std::string_view bytes =
        value.kind == Value::Kind::integer
            ? std::string_view(reinterpret_cast<const char*>(&integers[i]), sizeof integers[i])
            : value.string;
    if (value.kind != Value::Kind::null) data[i] = bytes.data();
    lengths[i] = static_cast<int>(bytes.size());
  }
  check(PQsendQueryPrepared(handle_.get(), name.c_str(), static_cast<int>(count), data.data(), lengths.data(),
                            formats.data(), kBinary));
  readers_.push_back(std::move(reader));
}

void Link::send(const std::string& text, Reader reader) {
  check(PQsendQueryParams(handle_.get(), text.c_str(), 0, nullptr, nullptr, nullptr, nullptr, kBinary));
  readers_.push_back(std::move(reader));
}

void Link::await_socket(short events) {
  if (has_decrypted_input(handle_.get())) return check(PQconsumeInput(handle_.get()));
  pollfd socket{PQsocket(handle_.get()), events, 0};
  check(socket.fd >= 0 ? 1 : 0);
  const std::chrono::milliseconds patience = is_prompt_ ? kPromptAnswer : patience_;
  // Counted in steps, so that time for which this process was paused is not held against the server.
  for (std::chrono::milliseconds waited{}; poll(&socket, 1, kPollStep.count()) == 0; waited += kPollStep) {
    if (is_suspect()) throw Away("it did not answer on another connection");
    if (waited < patience) continue;
    if (silences_ != nullptr) ++*silences_;
    throw Away("it did not answer for " + std::to_string(patience.count() / 1'000) + " s");
  }
  check(PQconsumeInput(handle_.get()));
}

// It reads meanwhile, since the server stops taking statements when nobody takes its answers.
void Link::flush() {
  for (int left = PQflush(handle_.get()); left != 0; left = PQflush(handle_.get())) {
    check(left);
    await_socket(POLLIN | POLLOUT);
  }
}

Link::Result Link::next_result() {
  while (PQisBusy(handle_.get()) != 0) await_socket(POLLIN);
  PGresult* result = PQgetResult(handle_.get());
  return result == nullptr ? nullptr : Result(result, PQclear);
}

void Link::wait() {
  if (readers_.empty()) return;
  const std::vector<Reader> readers = std::exchange(readers_, {});
  check(PQpipelineSync(handle_.get()));
  flush();

  std::exception_ptr failure;
  for (const Reader& reader : readers) {
    const Result result = next_result();
    check(result ? 1 : 0);
    if (has_failed(result.get())) {
      failure = failure_of(result.get());
    }
    if (reader) reader(failure ? nullptr : result);
    check(next_result() ? 0 : 1);
  }
  is_prompt_ = false;
  const Result end = next_result();
  check(PQresultStatus(end.get()) == PGRES_PIPELINE_SYNC ? 1 : 0);
  if (failure) fail_with(failure);
}

void Link::fail_with(const std::exception_ptr& failure) const try {
  std::rethrow_exception(failure);
} catch (const CatalogDamaged& found) {
  if (on_damage_) on_damage_(found);
  throw;
}

// For one that was sent outside the pipeline.
void Link::finish_command() {
  flush();
  std::exception_ptr failure;
  while (const Result result = next_result()) {
    if (has_failed(result.get()) && !failure) failure = failure_of(result.get());
    check(PQstatus(handle_.get()) == CONNECTION_OK ? 1 : 0);
  }
  check(PQenterPipelineMode(handle_.get()));
  if (failure) fail_with(failure);
}

void Link::run_script(const std::string& text) {
  wait();
  check(PQexitPipelineMode(handle_.get()));
  check(PQsendQuery(handle_.get(), text.c_str()));
  finish_command();
}

void Link::copy_in(const std::string& statement, const std::function<bool(OwnedValues&)>& next) {
  wait();
  check(PQexitPipelineMode(handle_.get()));
  check(PQsendQuery(handle_.get(), statement.c_str()));
  flush();
  if (const Result result = next_result(); PQresultStatus(result.get()) != PGRES_COPY_IN) {
    std::rethrow_exception(failure_of(result.get()));
  }

  std::string data("PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0", 19);
  const auto put = [&] {
    check(PQputCopyData(handle_.get(), data.data(), static_cast<int>(data.size())));
    flush();
    data.clear();
  };
  for (OwnedValues row; next(row);) {
    append(data, htobe16(row.size()));
    for (const Value value : Values(row)) append_value(data, value);
    if (data.size() >= kCopyStepBytes) put();
  }
  append(data, uint16_t{UINT16_MAX});
  put();
  check(PQputCopyEnd(handle_.get(), nullptr));
  finish_command();
}

}  // namespace crowfly::gateway::sql
