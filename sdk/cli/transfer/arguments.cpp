// The arguments of cp, mv and sync.

#include "sdk/cli/arguments.h"

#include <fmt/core.h>

#include "sdk/cli/location.h"

namespace crowfly::cli {
namespace {

constexpr const char* kCopyHelp = R"(Examples:
  crowfly cp model.bin s3://models/          A key that ends in / gets the file's name
  crowfly cp s3://models/model.bin .         So does a folder
  crowfly cp -r data s3://sets/data          All that data holds
  tar c data | crowfly cp - s3://sets/a.tar  - is standard input or output)";

constexpr const char* kMoveHelp =
    R"(It copies as cp does, and verifies each copy. Then it removes the original, unless that has changed meanwhile.
Within one bucket it renames each object atomically instead, where that gives the same result.

Examples:
  crowfly mv s3://models/new.bin s3://models/current.bin
  crowfly mv -r spool s3://logs/2026 --exclude '*.open')";

constexpr const char* kSyncHelp =
    R"(It copies what is new or has changed, and verifies each copy. It replaces only its own earlier copies: anything
else that differs is kept and named, and the exit status is 1. Run it again to resume. Another server's keys are in
--source-profile, or in CROWFLY_SOURCE_ACCESS_KEY_ID and CROWFLY_SOURCE_SECRET_ACCESS_KEY; likewise for a destination.

Examples:
  crowfly sync /data/sets s3://sets
  crowfly sync s3://sets /backup/sets --delete --exclude 'tmp/*'
  crowfly sync s3://sets s3://sets --source-endpoint-url https://minio:9000 --source-profile old --split 2/8
  crowfly sync s3://sets s3://sets --destination-endpoint-url https://minio:9000 --destination-profile new)";

struct TransferArguments {
  TransferOptions completed() const {
    TransferOptions all = options;
    for (const std::string& pair : metadata) {
      const size_t equals = pair.find('=');
      if (equals == 0 || equals == std::string::npos) throw UsageError("--metadata takes NAME=VALUE, not " + pair);
      all.attributes.metadata[pair.substr(0, equals)] = pair.substr(equals + 1);
    }
    if (!key.objection.empty() && Location::is_url(all.destination)) throw UsageError(key.objection);
    all.encryption.customer_key = key.key;
    all.source_customer_key = source_key.key;
    return all;
  }

  TransferOptions options;
  std::vector<std::string> metadata;
  KeyFile key;
  KeyFile source_key;
};

void add_server_options(CLI::App& command, const std::string& end, OtherServer& server) {
  const std::string start = "--" + end;
  CLI::Option* endpoint =
      command.add_option(start + "-endpoint-url", server.endpoint, "The " + end + "'s server; by default this one")
          ->type_name("URL")
          ->check(not_empty());
  command.add_option(start + "-profile", server.profile, "The profile that has its keys")
      ->check(not_empty())
      ->needs(endpoint);
  command.add_option(start + "-region", server.region, "Its region")->needs(endpoint);
  command.add_option(start + "-ca-bundle", server.ca_bundle, "The authorities to trust for it")
      ->type_name("FILE")
      ->transform(path_setting())
      ->needs(endpoint);
}

// Of mv and sync.
void add_other_server_options(CLI::App& command, TransferOptions& options) {
  add_server_options(command, "source", options.source_server);
  add_server_options(command, "destination", options.destination_server);
  command.add_flag("--no-tags", options.leaves_tags, "Do not copy tags");
  command.add_flag("--ignore-etags", options.ignores_etags,
                   "The source's ETags are not MD5 digests: check by reading twice instead");
  command.add_flag("--allow-unencrypted", options.allows_unencrypted,
                   "Let the destination store an encrypted object in the clear");
}

// Of cp and mv.
void add_object_options(CLI::App& command, TransferArguments& arguments) {
  TransferOptions& options = arguments.options;
  command.add_flag("-r,--recursive", options.recursive, "All that a folder holds");
  command.add_option("--content-type", options.attributes.content_type, "Stored with each object");
  command.add_option("--metadata", arguments.metadata, "Stored with each object; may be repeated")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  CLI::Option* sse = command.add_flag("--sse", options.encryption.server_side, "Encrypt it, whatever its bucket says");
  add_key_file_option(command, "--sse-c-key-file", arguments.key,
                      "Encrypt an upload or copy, or read a download, with your own key")
      ->excludes(sse);
  add_key_file_option(command, "--sse-c-source-key-file", arguments.source_key,
                      "The source's key, for a copy within S3");
}

}  // namespace

void define_transfers(CLI::App& program, const AddConfiguredCommand& add) {
  using Command = TransferOptions::Command;
  const auto define = [&](Command kind, const char* name, const char* purpose, const char* help, unsigned jobs) {
    const auto arguments = std::make_shared<TransferArguments>();
    TransferOptions& options = arguments->options;
    options.command = kind;
    options.jobs = jobs;
    CLI::App* command = add(program, name, purpose, [arguments](const Config& config, Console& console) {
      transfer(config, console, arguments->completed());
    });
    command->footer(fmt::format("{}\n\n{}", help, command->get_footer()));
    const char* places = kind == Command::sync   ? "A folder, or s3://BUCKET/FOLDER"
                         : kind == Command::move ? "A file, a folder, or s3://BUCKET/KEY"
                                                 : "A file, a folder, s3://BUCKET/KEY, or -";
    command->add_option("source", options.source, places)->required()->transform(local_or_s3_operand());
    command->add_option("destination", options.destination, "The same")->required()->transform(local_or_s3_operand());
    if (kind != Command::sync) add_object_options(*command, *arguments);
    add_filter_options(*command, options.filters);
    command->add_flag("--dry-run", options.is_dry_run, "Only say what would be done");
    command->add_option("-j,--jobs", options.jobs, "Copies at once")->check(CLI::Range(1, 256))->capture_default_str();
    if (kind != Command::copy) add_other_server_options(*command, options);
    return std::pair(command, &options);
  };

  const auto [cp, copying] = define(Command::copy, "cp", "Copy files to, from or within S3", kCopyHelp, 4);
  add_version_option(*cp, copying->version_id, "Copy this version of the source")->excludes("--recursive", "--dry-run");
  cp->add_option("--size", copying->size, "The exact length of standard input; any other is then an error")
      ->type_name("BYTES")
      ->transform(byte_count());

  define(Command::move, "mv", "Copy, verify, and then remove the original", kMoveHelp, 8);

  const auto [sync, syncing] =
      define(Command::sync, "sync", "Bring a folder or a bucket up to date with another", kSyncHelp, 8);
  syncing->recursive = true;
  sync->add_flag("--delete", syncing->deletes,
                 "Then delete whatever the source lacks, within the filters and the share");
  sync->add_option("--split", syncing->split, "Only the Ith of N shares, as one of N nodes")->type_name("I/N");
  sync->add_flag("--checksum", syncing->compares_bytes, "Read both sides of what seems up to date, and compare them");
  sync->add_flag("--overwrite", syncing->overwrites, "Also replace what something else wrote");
}

}  // namespace crowfly::cli
