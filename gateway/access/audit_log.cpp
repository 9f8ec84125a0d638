#include "gateway/access/audit_log.h"

#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/spdlog.h>

#include <deque>
#include <fstream>
#include <nlohmann/json.hpp>

#include "platform/dates.h"

namespace crowfly::gateway::access {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kFileBytes = 64 << 20;
constexpr size_t kOlderFiles = 7;
constexpr std::streamoff kBytesSearched = 16 << 20;
constexpr size_t kMaxPathBytes = 1100;
constexpr size_t kMaxDetailBytes = 24 << 10;
constexpr size_t kMaxReplyBytes = 8 << 20;

}  // namespace

AuditLog::AuditLog(std::filesystem::path file) try
    : file_(std::move(file)),
      logger_(std::make_unique<spdlog::logger>(
          "audit", std::make_shared<spdlog::sinks::rotating_file_sink_mt>(file_, kFileBytes, kOlderFiles))) {
  logger_->set_pattern("%v");
  logger_->flush_on(spdlog::level::info);
} catch (const spdlog::spdlog_ex& error) {
  throw std::runtime_error(std::string("cannot open the audit log: ") + error.what());
}

AuditLog::~AuditLog() = default;

void AuditLog::add(const Entry& entry) {
  Json line{{"time", platform::iso_date(wall_time())},
            {"event", entry.is_denial ? "denial" : "admin"},
            {"operation", entry.operation},
            {"status", entry.status},
            {"request_id", entry.request_id},
            {"source", entry.source},
            {"path", entry.path.substr(0, kMaxPathBytes)}};
  if (entry.caller != nullptr) {
    line["tenant"] = entry.caller->account.name;
    line["account"] = entry.caller->account.number;
    line["access_key"] = entry.caller->key.id;
    if (const auto& temporary = entry.caller->temporary) {
      line["temporary_key"] = temporary->session.key.id;
      line["session"] = temporary->session.name;
    }
  }
  if (!entry.code.empty()) line["code"] = entry.code;
  if (!entry.detail.empty()) line["detail"] = entry.detail.substr(0, kMaxDetailBytes);
  const std::string text = line.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  logger_->info("{}", text);
  // A flood of denials can rotate the file away, but not this.
  if (!entry.is_denial) spdlog::info("audit: {}", text);
}

std::vector<std::string> AuditLog::last(size_t count, const Caller& reader) const {
  std::ifstream in(file_, std::ios::ate);
  in.seekg(std::max<std::streamoff>(0, std::streamoff(in.tellg()) - kBytesSearched));
  std::deque<std::string> lines;
  size_t bytes = 0;
  for (std::string line; std::getline(in, line);) {
    const Json entry = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!entry.is_object() || !manages(reader, entry.value("tenant", ""))) continue;
    // Numbers only rise, so a lower one is of a deleted tenant that had the same name.
    if (reader.role != Role::root && entry.value("account", "") < reader.account.number) continue;
    bytes += line.size();
    lines.push_back(std::move(line));
    for (; lines.size() > count || bytes > kMaxReplyBytes; lines.pop_front()) bytes -= lines.front().size();
  }
  return {std::make_move_iterator(lines.begin()), std::make_move_iterator(lines.end())};
}

}  // namespace crowfly::gateway::access
