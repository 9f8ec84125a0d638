#include "sdk/cli/walk.h"

#include <algorithm>

#include "crowfly/error.h"

namespace crowfly::cli {
namespace {

namespace fs = std::filesystem;

// `above` has the folders that led here, to find a loop.
void walk(const fs::path& folder, const std::string& prefix, std::vector<fs::path> above, Console& console,
          const FileVisitor& visit) {
  const auto fail = [&console](const fs::path& path, const std::string& cause) {
    console.fail(Error(ErrorKind::file, path.string() + ": " + cause));
  };
  std::error_code problem;
  const fs::path real = fs::canonical(folder, problem);
  if (std::ranges::find(above, real) != above.end()) return fail(folder, "links back to a folder that holds it");
  above.push_back(real);
  for (fs::directory_iterator entry(folder, problem); entry != fs::directory_iterator(); entry.increment(problem)) {
    const fs::path path = entry->path();
    const std::string name = prefix + path.filename().string();
    std::error_code unreadable;
    const fs::file_status status = entry->status(unreadable);
    if (fs::is_directory(status)) {
      walk(path, name + '/', above, console, visit);
    } else if (fs::is_regular_file(status)) {
      visit(path, name);
    } else {
      fail(path, unreadable ? unreadable.message() : "is neither a file nor a folder");
    }
  }
  if (problem) fail(folder, problem.message());
}

}  // namespace

void walk_files(const fs::path& folder, Console& console, const FileVisitor& visit) {
  if (std::error_code ignored; !fs::is_directory(folder, ignored)) {
    throw Error(ErrorKind::file, folder.string() + " is not a folder");
  }
  walk(folder, "", {}, console, visit);
}

}  // namespace crowfly::cli
