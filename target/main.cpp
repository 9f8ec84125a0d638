// crowfly-target: serves one file or block device over NVMe/TCP.

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <csignal>
#include <cstdio>

#include "platform/locked_file.h"
#include "platform/path.h"
#include "platform/process.h"
#include "platform/quantities.h"
#include "sdk/fabric/address.h"
#include "sdk/fabric/block/device_file.h"
#include "target/target.h"

namespace {

using namespace crowfly;

struct Flags {
  std::string file;
  uint64_t size_bytes = 0;
  std::string listen = "127.0.0.1:4420";
  std::string nqn = "nqn.2026-01.io.crowfly:target";
  uint64_t rate_bytes_per_second = 0;
  uint32_t block_bytes = 4096;
};

// Taken as text and checked after parsing, so that a bad value gets the same message from a flag or a variable.
struct FlagText {
  std::string size = "0";
  std::string rate = "0";
  std::string block_size = "4096";
};

void declare(CLI::App& app, Flags& flags, FlagText& text) {
  app.set_version_flag("--version", CROWFLY_VERSION);
  app.add_option("--file", flags.file, "The file or block device to serve. A missing file is made, sparse.")
      ->type_name("PATH")
      ->envname("CROWFLY_FILE")
      ->required();
  app.add_option("--size", text.size,
                 "Its size, such as 4GiB or 500MB. Needed to make the file. A smaller file grows; none ever shrinks.")
      ->type_name("SIZE")
      ->envname("CROWFLY_SIZE");
  app.add_option("--listen", flags.listen, "Where to listen. Port 0 picks a free one. IPv6 goes in brackets.")
      ->type_name("HOST:PORT")
      ->envname("CROWFLY_LISTEN")
      ->capture_default_str();
  app.add_option("--nqn", flags.nqn, "The subsystem's name. Its one namespace has id 1.")
      ->type_name("NQN")
      ->envname("CROWFLY_NQN")
      ->capture_default_str();
  app.add_option("--rate", text.rate, "The most bytes a second, read and written together, such as 200MB.")
      ->type_name("SIZE")
      ->envname("CROWFLY_RATE");
  app.add_option("--block-size", text.block_size, "The namespace's block size in bytes.")
      ->type_name("512|4096")
      ->envname("CROWFLY_BLOCK_SIZE")
      ->capture_default_str();
  app.footer(
      "Once ready, it prints one line that holds the target's URL. SIGTERM or SIGINT stops it.\n"
      "Every host that can reach the port can read and write all of the file.\n\n"
      "Example:\n  crowfly-target --file disk.img --size 4GiB --listen 127.0.0.1:4420");
}

uint64_t parse_flag(const char* flag, const std::string& text, uint64_t (*parse)(std::string_view)) try {
  return parse(text);
} catch (const std::invalid_argument& error) {
  throw std::runtime_error(fmt::format("{} cannot be \"{}\": {}", flag, text, error.what()));
}

void parse_numbers(const FlagText& text, Flags& flags) {
  flags.size_bytes = parse_flag("--size", text.size, platform::parse_size);
  flags.rate_bytes_per_second = parse_flag("--rate", text.rate, platform::parse_rate);
  if (text.block_size != "512" && text.block_size != "4096") {
    throw std::runtime_error(fmt::format("--block-size takes 512 or 4096, not \"{}\"", text.block_size));
  }
  flags.block_bytes = std::stoul(text.block_size);
  if (flags.size_bytes != 0 && flags.size_bytes < flags.block_bytes) {
    throw std::runtime_error("--size is less than one block; give it a unit, as in 4GiB");
  }
}

std::string parse_file(const std::string& text) try {
  return platform::expand_path(text);
} catch (const std::invalid_argument& error) {
  throw std::runtime_error(fmt::format("--file cannot be \"{}\": {}", text, error.what()));
}

fabric::Address parse_address(const Flags& flags) {
  fabric::check_nqn(flags.nqn);
  fabric::Address address{.nqn = flags.nqn, .nsid = 1};
  const size_t colon = flags.listen.rfind(':');
  if (colon != std::string::npos) {
    address.host = flags.listen.substr(0, colon);
    const bool is_bracketed = address.host.starts_with('[') && address.host.ends_with(']');
    if (is_bracketed) address.host = address.host.substr(1, address.host.size() - 2);
    const char* end = flags.listen.data() + flags.listen.size();
    const auto port = std::from_chars(flags.listen.data() + colon + 1, end, address.port);
    const bool is_host = !address.host.empty() && (is_bracketed || address.host.find(':') == std::string::npos);
    if (is_host && port.ec == std::errc() && port.ptr == end) return address;
  }
  throw std::runtime_error(
      fmt::format("--listen takes HOST:PORT, such as 127.0.0.1:4420 or [::1]:4420, not \"{}\"", flags.listen));
}

void create_if_missing(const Flags& flags) {
  if (std::filesystem::exists(flags.file)) return;
  if (flags.size_bytes == 0) throw std::runtime_error(flags.file + " does not exist; give --size to make it");
  platform::create_sparse_file(flags.file, flags.size_bytes);
}

void report(std::string_view message) { std::fputs(fmt::format("crowfly-target: {}\n", message).c_str(), stderr); }

void grow_to_size(const Flags& flags) {
  const uint64_t size_bytes = fabric::DeviceFile(flags.file).size_bytes();
  if (flags.size_bytes == 0 || flags.size_bytes == size_bytes) return;
  if (flags.size_bytes < size_bytes) {
    report(fmt::format("{} is larger than --size; serving all its {} bytes", flags.file, size_bytes));
  } else if (std::filesystem::is_regular_file(flags.file)) {
    std::filesystem::resize_file(flags.file, flags.size_bytes);
  } else {
    throw std::runtime_error(fmt::format("{} has only {} bytes; leave out --size", flags.file, size_bytes));
  }
}

void serve(const Flags& flags) {
  const sigset_t stop_signals = platform::prepare_server_process();
  fabric::Address address = parse_address(flags);
  create_if_missing(flags);
  const platform::LockedFile lock(flags.file);
  grow_to_size(flags);
  const target::Target target({.host = address.host,
                               .port = address.port,
                               .subsystems = {{flags.nqn, flags.file, flags.block_bytes}},
                               .rate_bytes_per_second = flags.rate_bytes_per_second,
                               .report = report});
  address.port = target.port();
  fmt::print("crowfly-target is serving {}\n", address.url());
  std::fflush(stdout);

  int signal = 0;
  sigwait(&stop_signals, &signal);
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Serves a file or block device as an NVMe/TCP target.", "crowfly-target");
  Flags flags;
  FlagText text;
  declare(app, flags, text);
  CLI11_PARSE(app, argc, argv);
  parse_numbers(text, flags);
  flags.file = parse_file(flags.file);
  serve(flags);
  return 0;
} catch (const std::exception& error) {
  report(error.what());
  return 1;
}
