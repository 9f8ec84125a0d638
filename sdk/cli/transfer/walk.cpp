#include "sdk/cli/transfer/walk.h"

#include <algorithm>

#include "sdk/client/transfer/local_file.h"

namespace crowfly::cli {
namespace {

namespace fs = std::filesystem;

// `above` has the folders that led here, to find a loop.
void descend(const Walk& walk, const fs::path& folder, const std::string& prefix, std::vector<fs::path> above) {
  const auto is_fault = [&walk](const std::error_code& code) {
    return code && (walk.follows_links || code != std::errc::no_such_file_or_directory);
  };
  std::error_code problem;
  const fs::path real = fs::canonical(folder, problem);
  if (std::ranges::find(above, real) != above.end()) {
    return walk.fail(client::file_error(folder, "links back to a folder that holds it"));
  }
  above.push_back(real);
  for (fs::directory_iterator entry(folder, problem); entry != fs::directory_iterator(); entry.increment(problem)) {
    const fs::path path = entry->path();
    if (client::Replacement::is_temporary_name(path.filename().native())) continue;
    const std::string name = prefix + path.filename().string();
    std::error_code unreadable;
    const fs::file_status status = walk.follows_links ? entry->status(unreadable) : entry->symlink_status(unreadable);
    if (is_fault(unreadable)) {
      // It may be a link to a folder that is not mounted.
      if (!walk.filters.rule_out(name) && !walk.filters.rule_out_all_beneath(name + '/')) {
        walk.fail(client::file_error(path, unreadable.message()));
      }
    } else if (fs::is_directory(status)) {
      if (!walk.filters.rule_out_all_beneath(name + '/')) descend(walk, path, name + '/', above);
    } else if (walk.filters.admit(name)) {
      if (fs::is_regular_file(status)) {
        walk.visit(name);
      } else if (walk.follows_links) {
        walk.fail(client::file_error(path, "is neither a file nor a folder"));
      }
    }
  }
  if (is_fault(problem)) walk.fail(client::file_error(folder, problem.message()));
}

}  // namespace

void Walk::run(const fs::path& folder) const {
  if (std::error_code ignored; !fs::is_directory(folder, ignored)) {
    throw Error(ErrorKind::file, folder.string() + " is not a folder");
  }
  descend(*this, folder, "", {});
}

}  // namespace crowfly::cli
