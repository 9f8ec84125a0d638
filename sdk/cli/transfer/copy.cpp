// Checks what cp, mv and sync are asked for, and makes a single copy, which may be to or from a pipe.

#include <unistd.h>

#include <filesystem>

#include "sdk/cli/commands.h"
#include "sdk/cli/interrupt.h"
#include "sdk/cli/location.h"
#include "sdk/cli/transfer/report.h"
#include "sdk/cli/transfer/servers.h"
#include "sdk/cli/transfer/transfer.h"

namespace crowfly::cli {
namespace {

namespace fs = std::filesystem;

bool is_standard_output(const std::string& name) { return name == "-" || name == "/dev/stdout"; }

std::string last_part(const std::string& key) { return key.substr(key.rfind('/') + 1); }

// Whether what is copied there keeps its name.
bool names_a_folder(const std::string& place) {
  if (Location::is_url(place)) return last_part(Location::parse(place).key).empty();
  std::error_code ignored;
  return place.ends_with('/') || fs::is_directory(place, ignored);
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

class SingleCopy {
 public:
  SingleCopy(const Config& config, Console& console, const TransferOptions& options)
      : client_(config), console_(console), options_(options) {}

  void run() {
    const std::string& source = options_.source;
    const std::string& destination = options_.destination;
    if (Location::is_url(destination)) {
      const Location to = Location::parse(destination).with(names_a_folder(destination) ? last_part(source) : "");
      return Location::is_url(source) ? copy_on_server(Location::parse(source), to) : upload(source, to);
    }
    const Location from = Location::parse(source);
    if (is_standard_output(destination)) return download_to_output(from);
    if (names_a_folder(destination)) return download_beneath(from, last_part(from.key));
    report("download", from.url(), destination, client_.download_file(get_request(from), destination));
  }

 private:
  Progress progress() {
    return [this, before = std::make_shared<uint64_t>(0)](uint64_t done, std::optional<uint64_t> total) {
      throw_if_interrupted();
      console_.advance(static_cast<int64_t>(done - *before), total);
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
    PutRequest request{to.bucket, to.key, options_.attributes, {}, options_.size, progress(), interrupt_.token()};
    request.encryption = options_.encryption;
    const PutResult result = file == "-" ? client_.put_object(request, read_input) : client_.upload_file(request, file);
    report("upload", file, to.url(), result);
  }

  void download_beneath(const Location& from, const std::string& name) {
    const GetResult result = client_.download_beneath(get_request(from), options_.destination, name);
    report("download", from.url(), fs::path(options_.destination) / name, result);
  }

  void download_to_output(const Location& from) {
    console_.yield_output();
    GetRequest request = get_request(from);
    if (isatty(STDOUT_FILENO) == 1) request.progress = nullptr;
    const GetResult result =
        client_.get_object(request, [&](std::span<const std::byte> bytes) { write_output(bytes, request.stop); });
    report("download", from.url(), "-", result);
  }

  void copy_on_server(const Location& from, const Location& to) {
    report("copy", from.url(), to.url(), copy_or_explain(client_, server_copy(options_, from, to, interrupt_.token())));
  }

  void report(const char* action, const std::string& from, const std::string& to, const auto& result) {
    report_copy(console_, action, from, to, Stored::of(result), started_);
  }

  const Client client_;
  Console& console_;
  const TransferOptions& options_;
  Interrupt interrupt_;
  const std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
};

void check_transfer(const TransferOptions& options) {
  if (options.source.empty() || options.destination.empty()) throw UsageError("a path is empty");
  if (!Location::is_url(options.destination)) {
    if (!Location::is_url(options.source))
      throw UsageError("the source or the destination must start with s3:// or crowfly://");
    if (options.given_attributes()) throw UsageError("--content-type and --metadata do not go with a download");
  }
  if (options.size && options.source != "-") throw UsageError("--size goes only with standard input");
  if (!options.version_id.empty() && !Location::is_url(options.source)) {
    throw UsageError("--version-id goes only with a source in S3");
  }
  const bool has_stream = options.source == "-" || is_standard_output(options.destination);
  if (has_stream && (options.recursive || options.verifies() || options.is_dry_run)) {
    throw UsageError("standard input and output go only with cp, without --recursive or --dry-run");
  }
  options.filters.check();
  if (options.recursive) return;
  if (!options.filters.rules.empty()) throw UsageError("--include and --exclude go with --recursive");
  if (options.source == "-" && names_a_folder(options.destination)) {
    throw UsageError("standard input has no name, so give a whole key");
  }
  if (options.source != "-" && names_a_folder(options.source)) {
    throw UsageError(options.source + " is a folder; add --recursive for what it holds");
  }
}

// Leaves its folder, and returns its name there.
std::string take_name(std::string& place) {
  std::string name = last_part(place);
  place.resize(place.size() - name.size());
  if (place.empty()) place = ".";
  return name;
}

}  // namespace

void transfer(const Config& config, Console& console, TransferOptions options) {
  check_transfer(options);
  if (options.recursive) return transfer_all(config, console, options);
  if (!options.verifies() && !options.is_dry_run) {
    try {
      return SingleCopy(config, console, options).run();
    } catch (const Error& error) {
      if (error.code() != "NoSuchKey") throw;
      throw with_remedy(error, kFolderRemedy);
    }
  }
  const std::string name = take_name(options.source);
  const std::string new_name = names_a_folder(options.destination) ? name : take_name(options.destination);
  transfer_one(config, console, options, name, new_name);
}

bool TransferOptions::copies_on_server() const {
  return command != Command::sync && Location::is_url(source) && Location::is_url(destination) &&
         source_server.endpoint.empty() && destination_server.endpoint.empty();
}

}  // namespace crowfly::cli
