#include "sdk/client/transfer/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <system_error>

#include "crowfly/client.h"
#include "sdk/client/transfer/local_file.h"
#include "sdk/client/transfer/put.h"

namespace crowfly {
namespace {

namespace fs = std::filesystem;
using client::file_error;
using client::persist;
using client::Place;

constexpr int kMaxLinks = 40;

void replace_file(const Place& place, const std::stop_token& stop, bool must_sync, const client::Fill& fill) {
  client::Replacement replacement(place);
  fill(client::sink_into(replacement.file(), place.path, stop));
  replacement.finish(must_sync);
  replacement.install();
  if (must_sync) place.sync_folder();
}

// Where a path leads, even if nothing is there yet.
fs::path follow_links(fs::path path) {
  for (int links = 0; links < kMaxLinks; ++links) {
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    path = path.parent_path() / target;
  }
  throw file_error(path, "has too many symbolic links");
}

}  // namespace

PutResult Client::upload_file(const PutRequest& request, const fs::path& file) const {
  const platform::Descriptor input = client::open_path(file, O_RDONLY, request.stop);
  const struct stat status = client::status_of(input, file);
  if (S_ISDIR(status.st_mode)) throw file_error(file, "is a folder");
  if (!S_ISREG(status.st_mode)) {
    const Source source = [&](std::span<std::byte> room) {
      return persist(file, request.stop, [&] { return read(input.get(), room.data(), room.size()); });
    };
    return put_object(request, source);
  }

  const auto size = static_cast<uint64_t>(status.st_size);
  if (request.size && *request.size != size) throw client::wrong_size(request, size);
  PutRequest sized = request;
  sized.size = size;
  return client::put_replayable(*context_, sized, [&] {
    return [&, done = uint64_t{0}](std::span<std::byte> room) mutable -> size_t {
      const size_t count =
          persist(file, request.stop, [&] { return pread(input.get(), room.data(), room.size(), done); });
      done += count;
      if (done > size || (count == 0 && (done < size || client::status_of(input, file).st_size != status.st_size))) {
        throw file_error(file, "its size changed while it was read, so nothing was stored");
      }
      if (request.progress) request.progress(done, size);
      return count;
    };
  });
}

void client::fill_file(const fs::path& file, const std::stop_token& stop, bool must_sync, const client::Fill& fill) {
  if (struct stat status{}; stat(file.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    return fill(sink_into(open_path(file, O_WRONLY, stop), file, stop));
  }
  const fs::path target = follow_links(file);
  if (!target.has_filename()) throw file_error(file, "is not a file's name");
  const Place place{open_path(target.has_parent_path() ? target.parent_path() : ".", O_PATH | O_DIRECTORY), target};
  replace_file(place, stop, must_sync, fill);
}

GetResult Client::download_file(const GetRequest& request, const fs::path& file) const {
  GetResult result;
  client::fill_file(file, request.stop, /*must_sync=*/false,
                    [&](const Sink& sink) { result = get_object(request, sink); });
  return result;
}

GetResult Client::download_beneath(const GetRequest& request, const fs::path& folder, std::string_view name) const {
  Place::check_name(client::object_url(request.bucket, request.key), folder, name);
  GetResult result;
  replace_file(*Place::beneath(folder, name, Place::Folders::make), request.stop, /*must_sync=*/false,
               [&](const Sink& sink) { result = get_object(request, sink); });
  return result;
}

}  // namespace crowfly
