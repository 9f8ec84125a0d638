#include "sdk/cli/format.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/replace.hpp>

#include "platform/dates.h"

namespace crowfly::cli {

std::string printable(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  return boost::replace_all_copy(quoted.substr(1, quoted.size() - 2), "\\\"", "\"");
}

std::string size_text(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1023.95; value /= 1024) ++unit;
  return fmt::format("{:.1f} {}", value, kUnits.at(unit));
}

std::string iso_time(Time time) { return platform::iso_seconds(std::chrono::floor<std::chrono::seconds>(time)); }

std::string local_time(Time time) {
  return fmt::format("{:%Y-%m-%d %H:%M:%S}", fmt::localtime(std::chrono::system_clock::to_time_t(time)));
}

std::string route_text(const Route& route) {
  if (route.path != Path::direct) return "through the gateway";
  if (route.transport == "sidecar") return "direct through the sidecar";
  if (route.transport == "kernel") return "direct through the kernel's devices";
  return route.transport == "rdma" ? "direct over NVMe/RDMA" : "direct over NVMe/TCP";
}

std::vector<std::string> table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::string> lines(rows.size());
  for (size_t column = 0; column < rows[0].size(); ++column) {
    size_t width = 0;
    for (const auto& row : rows) width = std::max(width, row[column].size());
    const bool numeric = std::all_of(rows.begin() + 1, rows.end(), [column](const auto& row) {
      return !row[column].empty() && row[column][0] >= '0' && row[column][0] <= '9';
    });
    for (size_t i = 0; i < rows.size(); ++i) {
      const std::string& cell = rows[i][column];
      lines[i] += numeric ? fmt::format("{:>{}}  ", cell, width) : fmt::format("{:<{}}  ", cell, width);
    }
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return lines;
}

}  // namespace crowfly::cli
