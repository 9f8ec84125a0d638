#include "daemon/log.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "platform/dates.h"
#include "protocol/sigv4.h"

namespace crowfly::daemon {
namespace {

using Json = nlohmann::ordered_json;

// An entry is formatted on the thread that logs it.
thread_local const LoggedRequest* request_being_logged = nullptr;

std::string one_line(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

class Lines final : public spdlog::formatter {
 public:
  explicit Lines(bool as_json) : as_json_(as_json) {}

  std::unique_ptr<spdlog::formatter> clone() const override { return std::make_unique<Lines>(as_json_); }

  void format(const spdlog::details::log_msg& entry, spdlog::memory_buf_t& out) override {
    const std::string time = platform::iso_date(std::chrono::floor<std::chrono::milliseconds>(entry.time));
    const std::string level = fmt::to_string(spdlog::level::to_string_view(entry.level));
    const std::string message = fmt::to_string(entry.payload);
    if (!as_json_) {
      fmt::format_to(std::back_inserter(out), "{} {} {}\n", time, level, without_controls(message));
      return;
    }
    Json line{{"time", time}, {"level", level}, {"message", message}};
    if (const LoggedRequest* request = request_being_logged) {
      line["request_id"] = request->id;
      line["operation"] = request->operation;
      line["path"] = request->path;
      line["status"] = request->status;
      line["seconds"] = std::chrono::duration<double>(request->time).count();
      if (!request->error.empty()) line["error"] = request->error;
    }
    fmt::format_to(std::back_inserter(out), "{}\n", one_line(line));
  }

 private:
  static std::string without_controls(std::string_view text) {
    std::string shown;
    for (const unsigned char byte : text) {
      shown += byte < ' ' || byte == 0x7F ? fmt::format("\\x{:02x}", byte) : std::string(1, static_cast<char>(byte));
    }
    return shown;
  }

  bool as_json_;
};

}  // namespace

void start_log(const LogSettings& settings) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("crowfly"));
  spdlog::set_formatter(std::make_unique<Lines>(settings.is_json));
  spdlog::set_level(spdlog::level::from_str(settings.level));
}

void log_request(const LoggedRequest& request, bool is_our_fault) {
  const auto level = is_our_fault ? spdlog::level::warn : spdlog::level::debug;
  if (!spdlog::should_log(level)) return;
  request_being_logged = &request;
  spdlog::log(level, "{} {} {} {}{}{}", request.id, request.operation, sigv4::encode_path(request.path), request.status,
              request.error.empty() ? "" : ": ", request.error);
  request_being_logged = nullptr;
}

}  // namespace crowfly::daemon
