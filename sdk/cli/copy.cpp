#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "sdk/cli/commands.h"
#include "sdk/cli/format.h"
#include "sdk/cli/interrupt.h"
#include "sdk/cli/jobs.h"
#include "sdk/cli/location.h"
#include "sdk/cli/walk.h"

namespace crowfly::cli {
namespace {

namespace fs = std::filesystem;

bool is_standard_output(const std::string& name) { return name == "-" || name == "/dev/stdout"; }

std::string last_part(const std::string& key) { return key.substr(key.rfind('/') + 1); }

PutResult as_moved(const GetResult& result) {
  return {result.info.etag, result.bytes, result.route, result.info.version_id};
}

// Ctrl-C ends the other side of a pipe too, and the stop token may come after that end, which is not the object's.
void throw_if_interrupted() {
  if (Interrupt::signal_number() != 0) throw Error(ErrorKind::cancelled, "cancelled");
}

size_t read_input(std::span<std::byte> room) {
  while (true) {
    const ssize_t count = read(STDIN_FILENO, room.data(), room.size());
    const int problem = errno;
    throw_if_interrupted();
    if (count >= 0) return count;
    if (problem != EINTR) throw Error(ErrorKind::file, "standard input: " + std::generic_category().message(problem));
  }
}

class Copy {
 public:
  Copy(const Client& client, Console& console, const CopyOptions& options)
      : client_(client), console_(console), options_(options) {}

  void one() {
    const std::string& source = options_.source;
    const std::string& destination = options_.destination;
    if (!Location::is_url(source)) {
      const Location to = Location::parse(destination);
      const bool to_folder = to.as_folder().key == to.key;
      if (source == "-" && to_folder) throw UsageError("standard input has no name, so give a whole key");
      if (std::error_code ignored; source != "-" && fs::is_directory(source, ignored)) {
        throw UsageError(source + " is a folder; add --recursive to copy what it holds");
      }
      return upload(source, to_folder ? to.with(fs::path(source).filename()) : to);
    }
    const Location from = Location::parse(source);
    if (last_part(from.key).empty()) throw UsageError(source + " is a folder; add --recursive to copy what it holds");
    if (Location::is_url(destination)) {
      const Location to = Location::parse(destination);
      return copy_on_server(from, to.as_folder().key == to.key ? to.with(last_part(from.key)) : to);
    }
    if (is_standard_output(destination)) return download_to_output(from);
    if (std::error_code ignored; destination.ends_with('/') || fs::is_directory(destination, ignored)) {
      return download_beneath(from, last_part(from.key));
    }
    const auto started = Clock::now();
    const GetResult result = client_.download_file(get_request(from), destination);
    report("download", from.url(), destination, as_moved(result), started);
  }

  void tree() {
    if (options_.source == "-" || is_standard_output(options_.destination)) {
      throw UsageError("--recursive does not go with standard input or output");
    }
    Jobs jobs(options_.jobs);
    if (Location::is_url(options_.source)) {
      add_objects(jobs, Location::parse(options_.source).as_folder());
    } else {
      const Location to = Location::parse(options_.destination).as_folder();
      walk_files(options_.source, console_, [&](const fs::path& file, const std::string& name) {
        add(jobs, [this, file, object = to.with(name)] { upload(file, object); });
      });
    }
    jobs.finish();
  }

 private:
  using Clock = std::chrono::steady_clock;

  void add(Jobs& jobs, std::function<void()> step) {
    jobs.add([this, step = std::move(step)] {
      try {
        step();
      } catch (const Error& error) {
        if (ends_all(error)) throw;
        console_.fail(error);
      }
    });
  }

  void add_objects(Jobs& jobs, const Location& from) {
    std::optional<Location> to;
    if (Location::is_url(options_.destination)) to = Location::parse(options_.destination).as_folder();
    // The listing would go on into the copies.
    if (to && to->bucket == from.bucket && to->key.starts_with(from.key)) {
      throw UsageError("cannot copy " + from.url() + " into itself");
    }
    bool found = false;
    const ListRequest request{.bucket = from.bucket, .prefix = from.key, .stop = interrupt_.token()};
    for_each_page(client_, request, [&](const ListResult& page) {
      for (const ListedObject& listed : page.objects) {
        found = true;
        const Location object{from.bucket, listed.key};
        const std::string name = listed.key.substr(from.key.size());
        if (to && !to->with(name).key.empty()) {
          add(jobs, [this, object, copy = to->with(name)] { copy_on_server(object, copy); });
        } else if (listed.size > 0 || !listed.key.ends_with('/')) {  // Others only mark a folder.
          add(jobs, [this, object, name] { download_beneath(object, name); });
        }
      }
    });
    if (!found) throw nothing_listed(from.url());
  }

  Progress progress() {
    return [this, before = std::make_shared<uint64_t>(0)](uint64_t done, std::optional<uint64_t> total) {
      throw_if_interrupted();
      console_.advance(static_cast<int64_t>(done - *before), options_.recursive ? std::nullopt : total);
      *before = done;
    };
  }

  GetRequest get_request(const Location& from) {
    return {.bucket = from.bucket,
            .key = from.key,
            .progress = progress(),
            .stop = interrupt_.token(),
            .version_id = options_.version_id,
            .customer_key = options_.encryption.customer_key};
  }

  void upload(const std::string& file, const Location& to) {
    const auto started = Clock::now();
    PutRequest request{to.bucket, to.key, options_.attributes, {}, options_.size, progress(), interrupt_.token()};
    request.encryption = options_.encryption;
    const PutResult result = file == "-" ? client_.put_object(request, read_input) : client_.upload_file(request, file);
    report("upload", file, to.url(), result, started);
  }

  void download_beneath(const Location& from, const std::string& name) {
    const auto started = Clock::now();
    const GetResult result = client_.download_beneath(get_request(from), options_.destination, name);
    report("download", from.url(), fs::path(options_.destination) / name, as_moved(result), started);
  }

  void download_to_output(const Location& from) {
    console_.yield_output();
    const auto started = Clock::now();
    GetRequest request = get_request(from);
    if (isatty(STDOUT_FILENO) == 1) request.progress = nullptr;
    const GetResult result =
        client_.get_object(request, [&](std::span<const std::byte> bytes) { write_output(bytes, request.stop); });
    report("download", from.url(), "-", as_moved(result), started);
  }

  void copy_on_server(const Location& from, const Location& to) {
    CopyRequest request{from.bucket, from.key, to.bucket, to.key};
    request.encryption = options_.encryption;
    request.source_customer_key = options_.source_customer_key;
    const Attributes& given = options_.attributes;
    if (!given.content_type.empty() || !given.metadata.empty()) request.attributes = given;
    request.stop = interrupt_.token();
    request.source_version_id = options_.version_id;
    const CopyResult result = client_.copy_object(request);
    Record record = describe("copy", from.url(), to.url(), result.etag);
    record.text_if_any("version_id", result.version_id).text_if_any("source_version_id", result.source_version_id);
    console_.report(fmt::format("copy: {} to {} (on the server)", from.url(), to.url()),
                    record.text("path", "gateway"));
  }

  static Record describe(const char* action, const std::string& from, const std::string& to, const std::string& etag) {
    return Record().text("action", action).text("source", from).text("destination", to).text("etag", etag);
  }

  void report(const char* action, const std::string& from, const std::string& to, const PutResult& moved,
              Clock::time_point started) {
    const double seconds = std::chrono::duration<double>(Clock::now() - started).count();
    const bool direct = moved.route.path == Path::direct;
    Record record = describe(action, from, to, moved.etag);
    record.text_if_any("version_id", moved.version_id);
    record.count("bytes", moved.bytes).real("seconds", seconds).text("path", direct ? "direct" : "gateway");
    if (direct) record.text("transport", moved.route.transport);
    console_.report(fmt::format("{}: {} to {} ({} in {:.2f} s, {})", action, from, to, size_text(moved.bytes), seconds,
                                route_text(moved.route)),
                    record);
  }

  const Client& client_;
  Console& console_;
  const CopyOptions& options_;
  Interrupt interrupt_;
};

}  // namespace

void copy(const Client& client, Console& console, const CopyOptions& options) {
  if (options.source.empty() || options.destination.empty()) throw UsageError("a path is empty");
  if (!Location::is_url(options.destination)) {
    if (!Location::is_url(options.source))
      throw UsageError("the source or the destination must start with s3:// or crowfly://");
    if (!options.attributes.content_type.empty() || !options.attributes.metadata.empty()) {
      throw UsageError("--content-type and --metadata do not go with a download");
    }
  }
  if (options.size && options.source != "-") throw UsageError("--size goes only with standard input");
  if (!options.version_id.empty() && !Location::is_url(options.source)) {
    throw UsageError("--version-id goes only with a source in S3");
  }
  Copy copying(client, console, options);
  options.recursive ? copying.tree() : copying.one();
}

}  // namespace crowfly::cli
