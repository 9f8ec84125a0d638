#include "sdk/fabric/nvme/handshake.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/random.h>

#include <algorithm>
#include <boost/uuid/uuid_io.hpp>
#include <cstring>
#include <thread>

#include "sdk/fabric/nvme/identity.h"

namespace crowfly::fabric {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t kExtentBlockBytes = 4096;
constexpr uint16_t kImpossibleQueue = 0xFFFE;
constexpr uint32_t kProbeEntries = 2;  // The least. SPDK checks a queue's size before it looks for the controller.

using Uuid = boost::uuids::uuid;

Uuid random_uuid() {
  Uuid uuid{};
  if (getentropy(uuid.begin(), uuid.size()) != 0) platform::throw_system_error("cannot get random bytes");
  uuid.data[6] = (uuid.data[6] & 0x0F) | 0x40;
  uuid.data[8] = (uuid.data[8] & 0x3F) | 0x80;
  return uuid;
}

class Handshake {
 public:
  Handshake(const Address& address, const ConnectOptions& options, LinkConnector connector, platform::PollSet& set)
      : address_(address),
        options_(options),
        connector_(connector),
        set_(set),
        deadline_(platform::Clock::now() + options.connect_timeout) {}

  Association run() {
    const platform::Endpoint endpoint = connect_admin_queue();
    const uint64_t capabilities = ask("reading the capabilities", nvme::get_property_command(NVME_REG_CAP));
    enable();
    ask("identifying the controller", nvme::identify_command(NVME_IDENTIFY_CNS_CTRL, 0), nvme::bytes_of(controller_));
    ask("identifying namespace " + std::to_string(address_.nsid),
        nvme::identify_command(NVME_IDENTIFY_CNS_NS, address_.nsid), nvme::bytes_of(namespace_));
    result_.controller.head = nvme::head_of(controller_, platform::ip_address_of(endpoint));
    read_path_state();
    read_format();
    read_health();
    ask("asking for an I/O queue", {.opcode = nvme_admin_set_features, .dword10 = NVME_FEAT_FID_NUM_QUEUES});
    open_io_link(endpoint, capabilities);
    connect_queue(*result_.io, 1);
    return std::move(result_);
  }

  void serve(const std::function<void(const ReadPage&)>& visit) {
    connect_admin_queue();
    enable();
    visit([this](const std::string& step, const nvme::Capsule& capsule, size_t bytes) {
      page_.assign(bytes, std::byte{0});
      ask(step, capsule, page_);
      return std::span<const std::byte>(page_);
    });
  }

  // A writer's host id is not recorded, so the self-test's probes too must have one that is not their controller's.
  // A target that compares host ids then fails the self-test, and is not believed.
  nvme::Response probe(const Controller& controller) {
    set_identity(random_uuid(), controller.host_nqn, controller.id);
    open_first_link(kImpossibleQueue, kProbeEntries);
    return exchange(*result_.admin, "Connect", nvme::connect_command(kImpossibleQueue, result_.admin->entries(), 0),
                    nvme::bytes_of(identity_));
  }

 private:
  platform::Endpoint connect_admin_queue() {
    const Uuid host_id = random_uuid();
    result_.controller.host_nqn =
        options_.host_nqn.empty() ? "nqn.2014-08.org.nvmexpress:uuid:" + to_string(host_id) : options_.host_nqn;
    set_identity(host_id, result_.controller.host_nqn, nvme::kAnyController);
    const platform::Endpoint endpoint = open_first_link(0, nvme::kAdminEntries);
    identity_.cntlid = result_.controller.id = connect_queue(*result_.admin, 0) & 0xFFFF;
    return endpoint;
  }

  void set_identity(const Uuid& host_id, const std::string& host_nqn, uint16_t controller_id) {
    check_nqn(address_.nqn);
    check_nqn(host_nqn);
    std::ranges::copy(host_id, identity_.hostid);
    std::ranges::copy(address_.nqn, identity_.subsysnqn);
    std::ranges::copy(host_nqn, identity_.hostnqn);
    identity_.cntlid = controller_id;
  }

  // Tries each of the host's addresses, with an equal share of the time that is left.
  platform::Endpoint open_first_link(uint16_t queue_id, uint32_t entries) {
    const std::vector<platform::Endpoint> endpoints =
        platform::resolve(address_.host, address_.port, deadline_, options_.stop);
    for (size_t index = 0;; ++index) {
      const auto now = platform::Clock::now();
      const auto share = (deadline_ - now) / static_cast<int>(endpoints.size() - index);
      try {
        result_.admin = connector_({.endpoint = endpoints[index],
                                    .queue_id = queue_id,
                                    .controller_id = identity_.cntlid,
                                    .entries = entries,
                                    .deadline = now + share,
                                    .stop = options_.stop},
                                   set_);
        return endpoints[index];
      } catch (const Error&) {
        if (index + 1 == endpoints.size()) throw;
      }
    }
  }

  void open_io_link(const platform::Endpoint& endpoint, uint64_t capabilities) {
    uint32_t depth = std::min({options_.depth, kMaxEntries - 1, static_cast<uint32_t>(capabilities & 0xFFFF)});
    if (controller_.maxcmd != 0) depth = std::min<uint32_t>(depth, controller_.maxcmd);
    if (depth == 0) throw Error("the target's I/O queues have no room for a command");
    const uint64_t capsule_bytes = std::max(uint64_t{controller_.ioccsz} * 16, sizeof(nvme::Capsule));
    const uint64_t in_capsule_bytes = controller_.icdoff == 0 ? capsule_bytes - sizeof(nvme::Capsule) : 0;
    result_.io =
        connector_({.endpoint = endpoint,
                    .queue_id = 1,
                    .controller_id = result_.controller.id,
                    .entries = depth + 1,
                    .in_capsule_bytes = static_cast<uint32_t>(std::min<uint64_t>(in_capsule_bytes, UINT32_MAX)),
                    .deadline = deadline_,
                    .stop = options_.stop},
                   set_);
    result_.limits.depth = result_.io->entries() - 1;
    result_.limits.advice = result_.io->advice();

    // The largest transfer is a power of two of the smallest page. Zero means no limit.
    const uint32_t shift = 12 + (capabilities >> 48 & 0xF) + controller_.mdts;
    const uint32_t target_bytes = controller_.mdts == 0 || shift > 31 ? UINT32_MAX : 1U << shift;
    result_.limits.max_transfer_bytes = std::min(target_bytes, result_.io->max_transfer_bytes());
  }

  uint64_t connect_queue(Link& link, uint16_t queue_id) {
    const auto keep_alive_ms = queue_id == 0 ? std::min<int64_t>(options_.keep_alive_timeout.count(), UINT32_MAX) : 0;
    const nvme::Response response = exchange(
        link, "Connect", nvme::connect_command(queue_id, link.entries(), keep_alive_ms), nvme::bytes_of(identity_));
    const nvme::Status status = response.status();
    if (status == nvme::specific_status(NVME_SC_CONNECT_INVALID_HOST)) {
      throw Error("the target does not admit host " + result_.controller.host_nqn + "; add it to the allowed hosts");
    }
    if (status == nvme::specific_status(NVME_SC_CONNECT_INVALID_PARAM) &&
        static_cast<uint32_t>(response.result) == nvme::kBadSubsystemNqn) {
      if (address_.is_discovery()) throw Error("the target offers no discovery on this port; give a whole URL");
      throw Error("the target has no subsystem " + address_.nqn + " on this port; check the NQN");
    }
    if (status != 0) throw Error("the target refused Connect: " + nvme::describe(status, true));
    constexpr uint64_t kAuthenticationRequired = 3 << 17;
    if ((response.result & kAuthenticationRequired) != 0) {
      throw Error("the target requires in-band authentication, which this host does not support");
    }
    return response.result;
  }

  void enable() {
    ask("enabling the controller", nvme::set_property_command(NVME_REG_CC, nvme::kEnabledConfiguration));
    for (;;) {
      const uint64_t status = ask("waiting for the controller", nvme::get_property_command(NVME_REG_CSTS));
      if (NVME_CSTS_CFS(status) != 0) throw Error("the controller reports a fatal error");
      if (NVME_CSTS_RDY(status) != 0) return;
      if (platform::Clock::now() >= deadline_) throw Error("timed out waiting for the controller to become ready");
      std::this_thread::sleep_for(2ms);
    }
  }

  void read_path_state() {
    nvme::AnaLog& log = result_.ana = nvme::AnaLog(controller_, namespace_);
    if (!log.is_reported()) return;
    ask("reading the ANA log", log.command(), log.page());
    if (log.state() == nvme::PathState::standby) throw Standby("this path is on standby, by its ANA state");
  }

  void read_format() {
    if (namespace_.nsze == 0) {
      throw Error(fmt::format("the subsystem has no active namespace {}; check the id, and enable it", address_.nsid));
    }
    const unsigned high_bits = namespace_.nlbaf >= 16 ? namespace_.flbas >> 5 & 3 : 0;
    const nvme_lbaf& format = namespace_.lbaf[high_bits << 4 | (namespace_.flbas & 0xF)];
    if (format.ms != 0 || (namespace_.dps & NVME_NS_DPS_PI_MASK) != 0) {
      throw Error("the namespace's blocks carry metadata or protection information; format it without them");
    }
    if (format.ds < 9 || format.ds > std::countr_zero(kExtentBlockBytes)) {
      throw Error(fmt::format("the namespace has blocks of 2^{} bytes; format it with 512 to 4096", format.ds));
    }
    if (namespace_.nsze > UINT64_MAX >> format.ds) throw Error("the namespace reports an impossible size");
    result_.limits.block_bytes = 1U << format.ds;
    result_.limits.capacity_bytes = namespace_.nsze << format.ds;
    result_.limits.can_deallocate = (controller_.oncs & NVME_CTRL_ONCS_DSM) != 0;
  }

  void read_health() {
    result_.health = {nvme::text_of(controller_.mn), nvme::text_of(controller_.sn), nvme::flush_risk_of(controller_),
                      nvme::is_anonymous(controller_)};
    if (!options_.reads_health) return;
    nvme::Capsule capsule = nvme::log_command(NVME_LOG_LID_SMART, sizeof smart_);
    capsule.nsid = NVME_NSID_ALL;
    if (exchange(*result_.admin, "reading the SMART log", capsule, nvme::bytes_of(smart_)).status() != 0) return;
    if (!nvme::describes_a_drive(smart_)) return;
    result_.health.percent_worn = smart_.percent_used;
    std::memcpy(&result_.health.media_errors.emplace(), smart_.media_errors, sizeof(uint64_t));
  }

  uint64_t ask(const std::string& step, const nvme::Capsule& capsule, std::span<std::byte> data = {}) {
    const nvme::Response response = exchange(*result_.admin, step, capsule, data);
    if (response.status() != 0) throw Error(step + " failed: " + nvme::describe(response.status()));
    return response.result;
  }

  nvme::Response exchange(Link& link, const std::string& step, const nvme::Capsule& capsule,
                          std::span<std::byte> data) {
    std::vector<Reply> replies;
    link.send(capsule, data);
    for (;;) {
      try {
        link.poll(replies);
        if (&link != result_.admin.get()) result_.admin->poll(replies);
      } catch (const Error& error) {
        // A target may hang up right after a refusal, which says more than the hang-up does.
        if (replies.empty() || replies.front().response.status() == 0) throw Error(step + " failed: " + error.what());
      }
      if (!replies.empty()) break;
      if (platform::Clock::now() >= deadline_) throw Error(step + " timed out");
      platform::wait_for(set_.descriptor(), POLLIN, deadline_, options_.stop);
    }
    if (!replies.front().refusal.empty()) throw Error(step + " failed: " + replies.front().refusal);
    return replies.front().response;
  }

  const Address& address_;
  const ConnectOptions& options_;
  LinkConnector connector_;
  platform::PollSet& set_;
  platform::Clock::time_point deadline_;
  // The commands' buffers come before the links, to outlive them when a step fails.
  nvmf_connect_data identity_{};
  nvme_id_ctrl controller_{};
  nvme_id_ns namespace_{};
  nvme_smart_log smart_{};
  std::vector<std::byte> page_;
  Association result_;
};

}  // namespace

Association associate(const Address& address, const ConnectOptions& options, LinkConnector connector,
                      platform::PollSet& set) {
  return Handshake(address, options, connector, set).run();
}

void visit_controller(const Address& address, const ConnectOptions& options, LinkConnector connector,
                      const std::function<void(const ReadPage&)>& visit) try {
  platform::PollSet set;
  Handshake(address, options, connector, set).serve(visit);
} catch (const std::runtime_error& error) {
  throw Error(address.url() + ": " + error.what());
}

nvme::Response send_probe(const Address& address, const Controller& controller, const ConnectOptions& options,
                          LinkConnector connector) {
  platform::PollSet set;
  return Handshake(address, options, connector, set).probe(controller);
}

}  // namespace crowfly::fabric
