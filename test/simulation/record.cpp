#include "test/simulation/record.h"

#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "test/simulation/os/scheduler.h"

namespace crowfly::simulation {
namespace {

// Rare paths of the gateway's, by what it logs there.
constexpr std::pair<std::string_view, const char*> kLogged[] = {
    {"lapsed", "reservation lapsed"},
    {"its arena is quarantined", "arena quarantined"},
    {"has been down for too long", "rebuild begun"},
    {"has a damaged shard", "damage found"},
    {"may have lost writes", "lost writes noticed"},
    {"starting without a path", "start with a device down"},
    {"restored the catalog", "catalog restored"},
    {"rolled the catalog forward", "catalog rolled forward"},
    {"the journal cannot be written", "journal unavailable"},
    {"failed a sync", "write refused after a failed sync"},
};

bool is_tracing = false;
std::filesystem::path scratch;
std::map<std::string, uint64_t> counters;

class GatewayLog : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
  void sink_it_(const spdlog::details::log_msg& message) override {
    const std::string_view text(message.payload.data(), message.payload.size());
    trace(text);
    for (const auto& [words, counter] : kLogged) {
      if (text.find(words) != std::string_view::npos) count(counter);
    }
  }
  void flush_() override {}
};

double seconds() { return std::chrono::duration<double>(now()).count(); }

[[noreturn]] void end(nlohmann::json result, int status) {
  result.update({{"fingerprint", fingerprint()}, {"steps", steps()}, {"seconds", seconds()}, {"counters", counters}});
  std::puts(result.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace).c_str());
  std::fflush(stdout);
  std::filesystem::remove_all(scratch);
  std::_Exit(status);  // No destructor may run: the other threads are wherever they were.
}

}  // namespace

void begin_record(bool traces, const std::filesystem::path& folder) {
  is_tracing = traces;
  scratch = folder;
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("gateway", std::make_shared<GatewayLog>()));
}

void trace(std::string_view text) {
  if (is_tracing) fmt::print(stderr, "{:11.6f} {:9} {}\n", seconds(), this_process().name, text);
}

void count(const std::string& name, uint64_t times) {
  if (times > 0) counters[name] += times;
}

void pass() { end(nlohmann::json::object(), 0); }

void fail(std::string_view check, const std::string& detail) {
  trace(detail);
  end({{"failed", check}, {"detail", detail}}, 1);
}

}  // namespace crowfly::simulation
