#include "sdk/cli/transfer/report.h"

#include <fmt/core.h>

#include "sdk/cli/format.h"

namespace crowfly::cli {

void report_copy(Console& console, const std::string& action, const std::string& from, const std::string& to,
                 const Stored& stored, std::optional<std::chrono::steady_clock::time_point> started) {
  Record record;
  record.text("action", action).text("source", from).text("destination", to).text_if_any("etag", stored.etag);
  record.text_if_any("version_id", stored.version_id).text_if_any("source_version_id", stored.source_version_id);
  std::string how = stored.bytes ? size_text(*stored.bytes) : "on the server";
  if (stored.bytes) record.count("bytes", *stored.bytes);
  if (stored.bytes && started) {
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - *started).count();
    record.real("seconds", seconds);
    how += fmt::format(" in {:.2f} s", seconds);
  }
  if (stored.route) how += ", " + route_text(*stored.route);
  if (stored.route && stored.route->path == Path::direct) {
    record.text("path", "direct").text("transport", stored.route->transport);
  } else if (stored.route || !stored.bytes) {
    record.text("path", "gateway");
  }
  console.report(fmt::format("{}: {} to {} ({})", action, from, to, how), record);
}

}  // namespace crowfly::cli
