#include <algorithm>
#include <filesystem>
#include <fstream>

#include "sdk/fabric/attached/attached_queue.h"

namespace crowfly::fabric {
namespace {

namespace fs = std::filesystem;

std::string attribute(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

// Devices may go at any moment, and are then left out.
std::vector<fs::path> nvme_entries(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    if (at->path().filename().string().starts_with("nvme")) entries.push_back(at->path());
  }
  return entries;
}

// A disk's parent is its controller or, with multipath, a subsystem of them.
bool is_live(const fs::path& parent) {
  const auto says_so = [](const fs::path& controller) { return attribute(controller / "state") == "live"; };
  return says_so(parent) || std::ranges::any_of(nvme_entries(parent), says_so);
}

}  // namespace

std::vector<std::string> attached_files(const std::vector<std::string>& urls, const std::string& sysfs) {
  std::vector<std::string> files;
  for (const fs::path& disk : nvme_entries(fs::path(sysfs) / "block")) {
    if (attribute(disk / "hidden") == "1") continue;  // One path of a multipath disk.
    const std::string nqn = attribute(disk / "device/subsysnqn");
    const std::string nsid = attribute(disk / "nsid");
    const bool is_meant = std::ranges::any_of(urls, [&](const std::string& url) {
      const Address address = Address::parse(url);
      return address.nqn == nqn && std::to_string(address.nsid) == nsid;
    });
    if (is_meant && is_live(disk / "device")) files.push_back("/dev/" + disk.filename().string());
  }
  return files;
}

}  // namespace crowfly::fabric
