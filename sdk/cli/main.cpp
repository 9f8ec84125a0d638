#include <CLI/CLI.hpp>
#include <csignal>

#include "platform/process.h"
#include "platform/stray_arguments.h"
#include "sdk/cli/arguments.h"
#include "sdk/cli/commands.h"
#include "sdk/cli/interrupt.h"

namespace crowfly::cli {
namespace {

constexpr int kFailure = 1;
constexpr const char* kCommonGroup = "Common";
constexpr int kBadUsage = 2;

constexpr const char* kCommonHelp = R"(Options for every command, before or after its name:
  --endpoint-url URL   The server, or gateways as URL,URL; by default CROWFLY_ENDPOINTS or AWS_ENDPOINT_URL
  --profile NAME       A profile of ~/.aws/credentials and ~/.aws/config
  --region NAME        By default AWS_REGION, or us-east-1
  --ca-bundle FILE     The authorities to trust for HTTPS; by default AWS_CA_BUNDLE
  --path PATH          How bytes travel: auto (the default), direct (or fail), or gateway
  --consistency LEVEL  strong (the default), or cached: reads may be one lease stale
  --host-nqn NQN       This host's name, for allow lists; node for /etc/nvme/hostnqn's
  --keep-alive SECONDS How long targets keep this host's connections if it falls silent (30)
  --device-timeout S   The most seconds that one NVMe command may take (30)
  --restart-wait S     The most seconds to wait for a gateway that is restarting (60)
  --engine-threads N   Threads that move and verify bytes (2)
  --hedge-after MS     The least that a read waits for a slow device; 0 for ever (50)
  --busy-poll US       How long those threads look for work before they sleep (0)
  --no-attached        Open controllers even where crowfly attach has
  --json               One JSON object on each line; errors go to standard error
  -q, --quiet          No progress, and no line for each file
  -v, --verbose        Show each retry

Keys come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the profile.)";

constexpr const char* kBenchHelp =
    R"(It works in a new folder of an existing bucket, and deletes that folder. Any failed request fails the run.

Examples:
  crowfly bench get s3://scratch --size 32MiB --path direct
  crowfly bench put s3://scratch --size 4KiB --concurrency 32 --duration 5s)";

// The arguments are read when the command runs, once they have been parsed.
Action calling(auto command, const auto&... arguments) {
  return [command, &arguments...](const Client& client, Console& console) { command(client, console, arguments...); };
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "crowfly " + std::string(version()));
    app_.require_subcommand(0, 1)->fallthrough()->footer(kCommonHelp);
    define_common();
    define_transfers(app_, std::bind_front(&CommandLine::add_configured, this));
    define_small_commands();
    define_descriptions();
    define_attach();
    define_admin();
    define_bench();
  }

  int run(int argc, char** argv) {
    const std::string unknown = unknown_command(app_, {argv, argv + argc});
    std::string misuse;
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      if (!unknown.empty()) return execute(unknown);
      // The footer lists them in every command's help. Hidden any sooner, they would have no name in an error.
      for (CLI::Option* option : app_.get_options()) {
        if (option->get_group() == kCommonGroup) option->group("");
      }
      return app_.exit(request);
    } catch (const CLI::ExtrasError& error) {
      misuse = platform::hide_stray_passwords(error.what(), {argv, argv + argc});
    } catch (const CLI::ParseError& error) {
      misuse = error.what();
    }
    return execute(unknown.empty() ? misuse : unknown);
  }

 private:
  int execute(const std::string& misuse) {
    Console console(output_);
    try {
      if (!misuse.empty()) throw UsageError(misuse);
      if (!chosen_) {
        const std::vector<CLI::App*> group = app_.get_subcommands();
        throw UsageError("give a command: " + command_names(group.empty() ? app_ : *group.front()));
      }
      complete_config(console);
      chosen_(config_, console);
    } catch (const UsageError& error) {
      console.fail(UsageError(std::string(error.what()) + " (see --help)"));
      return kBadUsage;
    } catch (const OutputClosed&) {
      return 128 + SIGPIPE;
    } catch (const std::exception& error) {
      console.fail(error);
    }
    return console.failures() > 0 ? kFailure : 0;
  }

  CLI::App* add(CLI::App& parent, const char* name, const char* purpose, Action action) {
    return add_configured(parent, name, purpose, [action = std::move(action)](const Config& config, Console& console) {
      action(Client(config), console);
    });
  }

  CLI::App* add_configured(CLI::App& parent, const char* name, const char* purpose, ConfiguredAction action) {
    return parent.add_subcommand(name, purpose)->callback([this, action = std::move(action)] { chosen_ = action; });
  }

  CLI::Option* add_common(const char* name, auto& value) { return app_.add_option(name, value)->group(kCommonGroup); }

  template <class Unit>
  void add_time(const char* name, auto& time, int least, int most) {
    const auto set = [&time](int count) { time = Unit(count); };
    app_.add_option_function<int>(name, set)
        ->group(kCommonGroup)
        ->transform(time_count(Unit(1), Unit(1)))
        ->check(CLI::Range(least, most));
  }

  void define_common() {
    add_common("--endpoint-url", config_.endpoint);
    add_common("--profile", profile_)->check(not_empty());
    add_common("--region", config_.region);
    add_common("--ca-bundle", config_.ca_bundle)->transform(path_setting());
    add_common("--host-nqn", config_.host_nqn);
    add_time<std::chrono::seconds>("--keep-alive", config_.keep_alive_timeout, 1, 3600);
    add_time<std::chrono::seconds>("--device-timeout", config_.device_timeout, 1, 3600);
    add_time<std::chrono::seconds>("--restart-wait", config_.restart_wait, 0, 86'400);
    add_common("--engine-threads", config_.engine_threads)->check(CLI::Range(1, 256));
    add_time<std::chrono::milliseconds>("--hedge-after", config_.hedge_after, 0, 3'600'000);
    add_time<std::chrono::microseconds>("--busy-poll", config_.busy_poll, 0, 1'000'000);
    app_.add_flag("--no-attached", no_attached_)->group(kCommonGroup);
    add_common("--path", path_)->transform(CLI::IsMember({"auto", "direct", "gateway"}, CLI::ignore_case));
    add_common("--consistency", consistency_)->transform(CLI::IsMember({"strong", "cached"}, CLI::ignore_case));
    app_.add_flag("--json", output_.json)->group(kCommonGroup);
    app_.add_flag("-q,--quiet", output_.quiet)->group(kCommonGroup);
    app_.add_flag("-v,--verbose", verbose_)->group(kCommonGroup);
  }

  // Takes from the environment what no option gave.
  void complete_config(Console& console) {
    const Config found = Config::from_environment(profile_);
    config_.credentials = found.credentials;
    config_.credentials_provider = found.credentials_provider;
    for (const auto field : {&Config::endpoint, &Config::region, &Config::ca_bundle, &Config::host_nqn}) {
      if ((config_.*field).empty()) config_.*field = found.*field;
    }
    config_.sidecar_socket = found.sidecar_socket;
    config_.use_attached = !no_attached_;
    if (path_ != "auto") config_.path = path_ == "direct" ? Path::direct : Path::gateway;
    if (consistency_ == "cached") config_.consistency = Consistency::cached;
    config_.log = [&console, verbose = verbose_](LogLevel level, std::string_view message) {
      if (verbose || level != LogLevel::debug) console.warn(message);
    };
  }

  void define_small_commands() {
    CLI::App* command = add(app_, "cat", "Write objects to standard output", [this](const Client& client, Console&) {
      cat_.customer_key = key_.key;
      cat(client, cat_);
    });
    command->add_option("url", cat_.urls, "s3://BUCKET/KEY")->required();
    command->add_option("--offset", cat_.offset, "Start here")->type_name("BYTES")->transform(byte_count());
    command->add_option("--length", cat_.length, "At most so many")->type_name("BYTES")->transform(byte_count());
    add_version_option(*command, cat_.version_id, "Write this version");
    add_key_file_option(*command, "--sse-c-key-file", key_, "The key that it was encrypted with");

    command = add(app_, "ls", "List buckets, or the keys that start with a prefix",
                  [this](const Client& client, Console& console) {
                    (versions_ ? list_versions : list)(client, console, url_, all_);
                  });
    command->add_option("url", url_, "s3://BUCKET/PREFIX");
    command->add_flag("-r,--recursive", all_, "Do not stop at slashes");
    command->add_flag("--versions", versions_, "List every version and delete marker");

    command = add(app_, "rm", "Delete an object, or a folder of them", calling(remove, remove_));
    command->add_option("url", remove_.url, "s3://BUCKET/KEY")->required();
    CLI::Option* recursive =
        command->add_flag("-r,--recursive", remove_.recursive, "Delete every key that starts with KEY/");
    CLI::Option* version =
        add_version_option(*command, remove_.version_id, "Delete this version or delete marker for good")
            ->excludes(recursive);
    command
        ->add_flag("--bypass-governance-retention", remove_.bypass_governance, "Though it is locked in governance mode")
        ->needs(version);
    add_filter_options(*command, remove_.filters);
    command->add_flag("--dry-run", remove_.is_dry_run, "Only say what would be deleted");

    command = add(app_, "mb", "Make a bucket", calling(make_bucket, url_));
    command->add_option("url", url_, "s3://BUCKET")->required();

    command = add(app_, "rb", "Remove an empty bucket", calling(remove_bucket, url_, all_));
    command->add_option("url", url_, "s3://BUCKET")->required();
    command->add_flag("--force", all_, "Delete its objects first");

    command = add(app_, "layout", "Show the subsystems, namespaces and blocks where an object lies",
                  calling(show_layout, url_, version_id_));
    add_version_option(*command, version_id_, "Show this version");
    command->add_option("url", url_, "s3://BUCKET/KEY")->required();
  }

  void define_descriptions() {
    CLI::App* command = add(app_, "stat", "Show an object's size, headers, metadata and tags",
                            [this](const Client& client, Console& console) {
                              show_object(client, console, {url_, version_id_, key_.key});
                            });
    command->add_option("url", url_, "s3://BUCKET/KEY")->required();
    add_version_option(*command, version_id_, "Show this version");
    add_key_file_option(*command, "--sse-c-key-file", key_, "The key that it was encrypted with");

    command = add(app_, "du", "Add up the objects of a folder, or of each bucket", calling(show_disk_usage, usage_));
    command->add_option("url", usage_.url, "s3://BUCKET/FOLDER");
    command->add_option("-d,--depth", usage_.depth, "Also show each folder, so many levels down")
        ->check(CLI::Range(0, 1024).description(""));
    command->add_flag("--versions", usage_.counts_versions, "Count old versions too");
    add_filter_options(*command, usage_.filters);

    command = add(app_, "presign", "Print a URL with which anyone can make one request for a while",
                  calling(presign, url_, presign_));
    command->add_option("url", url_, "s3://BUCKET/KEY")->required();
    const auto set_life = [this](int seconds) { presign_.expires_in = std::chrono::seconds(seconds); };
    command->add_option_function<int>("--expires-in", set_life, "Seconds, or such as 15m; at most 7d (1h)")
        ->type_name("TIME")
        ->transform(time_count(std::chrono::seconds(1), std::chrono::seconds(1)))
        ->check(CLI::Range(1, 7 * 86'400).description(""));
    command->add_option("--method", presign_.method, "The request that it allows (GET)")
        ->transform(CLI::IsMember({"GET", "HEAD", "PUT", "DELETE"}, CLI::ignore_case));
    add_version_option(*command, presign_.version_id, "For this version");
  }

  void define_attach() {
    add(app_, "attach", "Connect this machine's kernel to the devices, for all its processes to read through",
        calling(attach, config_.host_nqn, group_))
        ->add_option("--group", group_, "Let this group read the devices, and so all that they hold");
    add(app_, "detach", "Undo attach", calling(detach, config_.host_nqn));
  }

  void define_admin() {
    CLI::App& admin = *app_.add_subcommand("admin", "Look after a cluster");
    define_tenancy(admin, std::bind_front(&CommandLine::add, this));
    add(admin, "status", "Show the cluster, its devices and their space", show_status);
    add(admin, "doctor", "Check this node's way to the devices, and say what to mend",
        [this](const Client&, Console& console) { doctor(config_, console); });
    add(admin, "quarantine", "Show the space that a lost writer could still reach, and why it is held",
        show_quarantine);

    CLI::App* command = add(admin, "release", "Free quarantined space whose writer you know to be gone",
                            calling(release_quarantine, release_));
    command->add_option("reservation", release_.reservations, "As admin quarantine shows it")->required();
    command->add_option("--device", release_.request.device, "Only on this device")
        ->check(CLI::Range(uint32_t{1}, UINT32_MAX).description(""));
    command->add_flag("--writer-is-gone", release_.request.writer_is_gone,
                      "Required. If it is not, it may overwrite other objects");
    command->add_flag("--though-connected", release_.request.though_connected,
                      "Even if the target has a controller with the writer's NQN and id");

    command = add(admin, "check", "Verify the catalog's space and reference counts, while the gateway serves",
                  calling(check, check_));
    CLI::Option* data = command->add_flag("--data", check_.data, "Also read every version of every object");
    command->add_option("-j,--jobs", check_.jobs, "Objects at once")
        ->check(CLI::Range(1, 256))
        ->capture_default_str()
        ->needs(data);

    command = add(admin, "redundancy", "Show or set what a bucket's objects must survive",
                  calling(redundancy, url_, setting_));
    command->add_option("url", url_, "s3://BUCKET")->required();
    command->add_option("setting", setting_, "auto, none, copies:N, ec:K+M, survive:N for so many JBOFs, or default");
    command = add(admin, "add", "Add a device, and move its share onto it", calling(add_device, add_));
    command->add_option("url", add_.paths, "Each path to it, as for the gateway's --target")->required();
    command->add_option("--replace", add_.replaces, "The number of a device that it replaces, even at the same URL");
    command->add_flag("--overwrite", add_.overwrite, "Even if it holds other data, which destroys that");
    define_device_action(admin, "fill", "Move shards onto a device until it has its share", DeviceAction::fill);
    define_device_action(admin, "drain", "Move everything off a device", DeviceAction::drain);
    define_device_action(admin, "undrain", "Let a device take objects again", DeviceAction::undrain);
    define_device_action(admin, "forget", "Remove an empty device from the cluster", DeviceAction::forget);
    add(admin, "scrub", "Read and verify all that is stored, in the background, and mend damage", begin_scrub);
    add(admin, "lost", "Name the objects that cannot be read", show_lost);

    add(admin, "snapshot", "Put a snapshot of the catalog in the pool now", take_snapshot);
    add(admin, "backup", "Save the catalog, encrypted with the master key", calling(back_up, file_))
        ->add_option("file", file_, "Where to save it")
        ->required()
        ->transform(local_operand());
    add(admin, "move-catalog", "Move the catalog from SQLite to PostgreSQL, check it, and stop the gateway",
        calling(move_catalog, url_))
        ->add_option("url", url_, "postgresql://USER@HOST/DATABASE, as the gateway reaches it")
        ->required();
    add(admin, "resume", "Let objects be stored again after a restore", calling(resume, writers_are_gone_))
        ->add_flag("--writers-are-gone", writers_are_gone_,
                   "The old gateway and every direct writer have ended, or the targets have restarted");
  }

  void define_device_action(CLI::App& admin, const char* name, const char* purpose, DeviceAction action) {
    add(admin, name, purpose,
        [this, action](const Client& client, Console& console) { change_device(client, console, device_, action); })
        ->add_option("device", device_, "Its number, as admin status shows it")
        ->required();
  }

  void define_bench() {
    CLI::App* command = add(app_, "bench", "Measure any S3 endpoint", [this](const Client& client, Console& console) {
      bench_.duration = std::chrono::milliseconds(bench_ms_);
      bench(client, console, bench_);
    });
    command->footer(std::string(kBenchHelp) + "\n\n" + kCommonHelp);
    command->add_option("work", bench_.work, "What to measure")
        ->required()
        ->check(CLI::IsMember({"get", "put", "list"}));
    command->add_option("url", bench_.url, "s3://BUCKET or s3://BUCKET/FOLDER")->required();
    CLI::Option* size =
        command->add_option("-s,--size", bench_.size, "Of each object, such as 4KiB (32MiB; 1 for list)")
            ->type_name("BYTES")
            ->transform(byte_count());
    command->add_option("-c,--concurrency", bench_.concurrency, "Requests at once (4; 1 for list)")
        ->check(CLI::Range(1, 1024));
    command->add_option("-d,--duration", bench_ms_, "Such as 500ms or 2m (10s)")
        ->type_name("TIME")
        ->transform(time_count(std::chrono::milliseconds(1), std::chrono::seconds(1)))
        ->check(CLI::Range(1, 86'400'000).description(""));
    CLI::Option* objects =
        command
            ->add_option("--objects", bench_.objects,
                         "Keys to use (get: one for each request at once; list: 10000; put: always new ones)")
            ->check(CLI::Range(1, 10'000'000).description(""));
    command->add_flag("--existing", bench_.existing, "Use the keys that start with the URL; make and delete nothing")
        ->excludes(size, objects);
    command->add_option("--batch", bench_.batch, "Get or put so many objects at a time, in shared requests")
        ->check(CLI::Range(1, 1000).description(""));
  }

  CLI::App app_{"S3 commands whose bytes go straight to and from the devices, where they can.", "crowfly"};
  ConfiguredAction chosen_;
  Config config_{.region = ""};
  std::string profile_;
  std::string path_ = "auto";
  std::string consistency_ = "strong";
  bool no_attached_ = false;
  bool verbose_ = false;
  Console::Options output_;
  KeyFile key_;
  DiskUsageOptions usage_;
  PresignRequest presign_;
  CatOptions cat_;
  RemoveOptions remove_;
  ReleaseOptions release_;
  CheckOptions check_;
  AddDeviceRequest add_;
  std::string setting_;
  std::string file_;
  std::string group_;
  bool writers_are_gone_ = false;
  uint32_t device_ = 0;
  BenchOptions bench_;
  int bench_ms_ = 10'000;
  std::string url_;
  std::string version_id_;
  bool all_ = false;
  bool versions_ = false;
};

}  // namespace
}  // namespace crowfly::cli

int main(int argc, char** argv) try {
  crowfly::platform::occupy_standard_descriptors();
  // A closed pipe or a file size limit must unwind the stack, or a temporary file would stay.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  const int status = crowfly::cli::CommandLine().run(argc, argv);
  // A shell stops its loop only if the command dies of the signal.
  if (const int number = crowfly::cli::Interrupt::signal_number(); number != 0) {
    std::signal(number, SIG_DFL);
    std::raise(number);
  }
  return status;
} catch (const std::exception& error) {
  std::fprintf(stderr, "crowfly: %s\n", error.what());
  return 1;
}
