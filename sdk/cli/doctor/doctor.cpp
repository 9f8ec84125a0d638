#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <future>

#include "sdk/cli/commands.h"
#include "sdk/cli/doctor/findings.h"
#include "sdk/client/context.h"
#include "sdk/client/s3/fields.h"
#include "sdk/engine/dial.h"

namespace crowfly::cli {
namespace {

using namespace std::chrono_literals;
using Level = Finding::Level;

constexpr size_t kDevicesAtOnce = 16;  // Well within a target's listen backlog.

// By a route that needs no signature, which too great a skew would spoil.
Finding check_clock(client::Service& service) {
  client::Call call{.method = "GET", .path = "/_crowfly/health", .subject = service.endpoint().url()};
  const Time theirs = client::parse_http_time(service.ask(call).header("date"));
  if (theirs == Time{})
    return {Level::warning, "clock", "the endpoint's reply has no date", "let any proxy pass Date on"};
  const auto ahead = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now() - theirs);
  const auto skew = std::chrono::abs(ahead);
  if (skew <= 5s) return Finding::ok("clock", "this node's clock is within 5 s of the gateway's");
  return {skew < 15min ? Level::warning : Level::problem, "clock",
          fmt::format("this node's clock is {} s {} the gateway's; at 900 s, requests are refused", skew.count(),
                      ahead > 0s ? "ahead of" : "behind"),
          "set both by NTP: timedatectl set-ntp true"};
}

Finding check_cluster(const ClusterStatus& status) {
  if (status.health == "ok")
    return Finding::ok("gateway", "release " + status.release + " answers, and its cluster is well");
  return {Level::warning, "gateway", "its cluster needs attention: " + status.health, "see crowfly admin status"};
}

// By itself, since failing over would hide its faults.
Finding check_endpoint(Config config, const client::Endpoint& endpoint, const layout::ClusterId& cluster) {
  config.endpoint = endpoint.url();
  const auto failing = [](const char* cause) {
    return Finding{Level::warning, "gateway", cause, "see that this gateway runs, or take it out of the list"};
  };
  try {
    client::Context alone(config);
    if (alone.devices.list({{}, 1, config.connect_timeout})->cluster.id == cluster) {
      return Finding::ok("gateway", endpoint.url() + " answers");
    }
    return {Level::problem, "gateway", endpoint.url() + " serves another cluster", "list gateways of one cluster only"};
  } catch (const client::FallbackNeeded& fallback) {
    return failing(fallback.what());
  } catch (const Error& error) {
    return failing(error.what());
  }
}

// By the SDK's own way of choosing.
Finding check_route(const Config& config, const layout::ClusterId& cluster, const protocol::Device& device,
                    const fabric::ConnectOptions& connect) {
  const std::string name = fmt::format("device {}", number(device.id));
  if (config.path == Path::gateway) return Finding::ok("path", name + " would be read through the gateway, as asked");
  engine::Options options{.connect = connect};
  options.reads_attached = config.use_attached;
  try {
    const engine::Connection chosen = engine::dial(cluster, device, options, {.only_reads = true});
    const char* way = chosen.transport == fabric::Transport::attached ? "through the kernel"
                      : chosen.transport == fabric::Transport::rdma   ? "over RDMA"
                                                                      : "over TCP";
    const std::string text = fmt::format("{} would be read direct {}, by {}", name, way, chosen.path);
    const bool misses_rdma =
        chosen.transport == fabric::Transport::tcp && device.paths.front().starts_with("nvme+rdma");
    if (!misses_rdma) return Finding::ok("path", text);
    return {Level::warning, "path", text, "mend its RDMA path, as above"};
  } catch (const engine::Error&) {
    return {Level::problem, "path", name + " has no direct path: the SDK would use its redundancy, or the gateway",
            "mend one of its paths, as above, or give the gateway an nvme+tcp path that this node can reach"};
  }
}

class Doctor {
 public:
  Doctor(const Config& config, Console& console)
      : context_(std::make_shared<client::Context>(config)), console_(console) {}

  void run() {
    const auto list = ask_gateway();
    const auto has_rdma_path = [](const protocol::Device& device) {
      return !device.paths.empty() && device.paths.front().starts_with("nvme+rdma");
    };
    tell(check_rdma(list && std::ranges::any_of(list->devices, has_rdma_path)));
    if (list) check_devices(*list);
    if (list) tell(check_sidecar(*context_, list->cluster.id));
    tell({check_fuse()});
    console_.answer({fmt::format("{} problem(s), {} warning(s)", problems_, warnings_)},
                    Record().count("problems", problems_).count("warnings", warnings_));
    if (problems_ > 0) throw std::runtime_error("this node has problems; each has a remedy above");
  }

 private:
  std::shared_ptr<const protocol::DeviceList> ask_gateway() {
    try {
      tell({check_clock(context_->service)});
      auto list = std::make_shared<protocol::DeviceList>(*context_->devices.list({}));
      look_at_cluster(*list);
      look_at_endpoints(list->cluster.id);
      return list;
    } catch (const client::FallbackNeeded& fallback) {
      tell({{Level::problem, "gateway", fallback.what(), remedy_for(fallback)}});
    } catch (const Error& error) {
      tell({{Level::problem, "gateway", error.what(),
             error.kind() == ErrorKind::network
                 ? "see that the gateway runs, and check --endpoint-url or AWS_ENDPOINT_URL, and for HTTPS --ca-bundle"
                 : "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the profile, and the clock"}});
    }
    return nullptr;
  }

  std::string remedy_for(const client::FallbackNeeded& fallback) const {
    if (fallback.reason() != client::FallbackNeeded::Reason::no_permission) return "give a Crowfly gateway's URL";
    // Temporary keys have their parent's rights.
    const Credentials& keys = context_->config.credentials;
    const bool is_known = !keys.access_key.empty() && keys.session_token.empty();
    return fmt::format(
        "this key's bytes go through the gateway; for direct access, have an admin run crowfly admin key set --direct "
        "write {}, or --direct read",
        is_known ? keys.access_key : "ACCESS_KEY");
  }

  void look_at_cluster(protocol::DeviceList& list) try {
    const ClusterStatus status = Client(context_).status();
    tell({check_cluster(status)});
    // The root key's list has a forgotten device until the gateway restarts.
    std::erase_if(list.devices, [&](const protocol::Device& device) {
      return std::ranges::count(status.devices, number(device.id), &DeviceStatus::id) == 0;
    });
  } catch (const Error& error) {
    if (error.code() != "AccessDenied") throw;
    tell({{Level::ok, "gateway", "it gives this key direct access; the cluster's own state needs the root key", ""}});
  }

  void look_at_endpoints(const layout::ClusterId& cluster) {
    const auto endpoints = client::Endpoint::parse_list(context_->config.endpoint);
    if (endpoints.size() == 1) return;
    for (const client::Endpoint& endpoint : endpoints) tell({check_endpoint(context_->config, endpoint, cluster)});
  }

  void check_devices(const protocol::DeviceList& list) {
    const Config& config = context_->config;
    const fabric::ConnectOptions connect{
        .host_nqn = config.host_nqn,
        .connect_timeout = config.connect_timeout,
        .command_timeout = std::min(config.device_timeout, 2 * config.connect_timeout)};
    const auto examine = [&](const protocol::Device& device) {
      if (device.paths.empty()) return Findings();  // It was abandoned.
      Findings findings = check_paths(list.cluster.id, device, connect);
      findings.push_back(check_route(config, list.cluster.id, device, connect));
      return findings;
    };
    std::deque<std::future<Findings>> visits;
    for (auto next = list.devices.begin(); next != list.devices.end() || !visits.empty(); visits.pop_front()) {
      for (; next != list.devices.end() && visits.size() < kDevicesAtOnce; ++next) {
        visits.push_back(std::async(std::launch::async, examine, *next));
      }
      tell(visits.front().get());
    }
  }

  void tell(const Findings& findings) {
    constexpr std::array kLevels{"ok", "warning", "problem"};
    for (const auto& [level, check, text, remedy] : findings) {
      const char* name = kLevels.at(static_cast<size_t>(level));
      warnings_ += level == Level::warning ? 1 : 0;
      problems_ += level == Level::problem ? 1 : 0;
      std::vector<std::string> lines{fmt::format("{:<8} {:<8} {}", name, check, text)};
      if (!remedy.empty()) lines.push_back(fmt::format("{:<8} {:<8} {}", "", "remedy:", remedy));
      Record record;
      record.text("level", name).text("check", check).text("finding", text).text_if_any("remedy", remedy);
      level == Level::ok ? console_.report(lines.front(), record) : console_.answer(lines, record);
    }
  }

  const std::shared_ptr<client::Context> context_;
  Console& console_;
  uint64_t warnings_ = 0;
  uint64_t problems_ = 0;
};

}  // namespace

void doctor(const Config& config, Console& console) { Doctor(config, console).run(); }

}  // namespace crowfly::cli
