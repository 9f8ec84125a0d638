// What a controller says of itself while our host connects: responses, properties and Identify pages.

#include "sdk/fabric/command_rules.h"
#include "sdk/fabric/nvme/handshake.h"
#include "test/fuzz/fuzzer.h"

namespace crowfly::fuzz {
namespace {

using namespace fabric;

// One command's answer. Its data is zeroes, but for the patches that follow it in the input.
struct [[gnu::packed]] Answer {
  uint64_t result = 0;
  uint16_t status_field = 0;
  uint8_t patches = 0;
};
struct [[gnu::packed]] Patch {
  uint16_t at = 0;
  uint32_t value = 0;
};

Input script("");  // A LinkConnector is a plain function, and can be told nothing.

class ScriptedLink final : public Link {
 public:
  explicit ScriptedLink(uint32_t entries) : entries_(entries) {}

  uint32_t entries() const override { return entries_; }
  uint32_t max_transfer_bytes() const override { return kMaxTransferBytes; }

  void send(const nvme::Capsule& capsule, std::span<std::byte> data) override {
    if (script.empty()) throw Error("the target closed the connection");
    const auto answer = script.take<Answer>();
    for (int i = 0; i < answer.patches && !data.empty() && !capsule.sends_data(); ++i) {
      const auto patch = script.take<Patch>();
      const uint32_t value = patch.value;
      std::ranges::copy(std::as_bytes(std::span(&value, 1)), &data[patch.at % (data.size() - sizeof value)]);
    }
    replies_.push_back({{.result = answer.result, .id = capsule.id, .status_field = answer.status_field}});
  }

  bool can_divert_read(uint32_t) const override { return false; }
  void divert_read(uint32_t) override {}

  void poll(std::vector<Reply>& replies) override {
    replies.insert(replies.end(), replies_.begin(), replies_.end());
    replies_.clear();
  }

 private:
  uint32_t entries_;
  std::vector<Reply> replies_;
};

std::unique_ptr<Link> connect_scripted(const LinkRequest& request, platform::PollSet& /*set*/) {
  require(request.entries >= 2 && request.entries <= kMaxEntries, "a queue has room for a command, and ids for all");
  return std::make_unique<ScriptedLink>(request.entries);
}

std::string page(std::initializer_list<Patch> patches) {
  std::string bytes = raw(Answer{.patches = static_cast<uint8_t>(patches.size())});
  for (const Patch& patch : patches) bytes += raw(patch);
  return bytes;
}

}  // namespace

bool run(std::string_view bytes) try {
  static platform::PollSet set;
  script = Input(bytes);
  // With no time to spare, a controller that is not ready at once is not waited for.
  const ConnectOptions options{.depth = script.take<uint16_t>() + 1U, .connect_timeout = {}};
  const Address address{.host = "127.0.0.1", .nqn = "nqn", .nsid = 1};
  const Limits limits = associate(address, options, connect_scripted, set).limits;
  require(limits.block_bytes >= 512 && 4096 % limits.block_bytes == 0, "the block size divides 4096");
  require(limits.capacity_bytes > 0 && limits.capacity_bytes % limits.block_bytes == 0, "the capacity is whole blocks");
  require(limits.max_transfer_bytes > 0 && limits.max_transfer_bytes % 4096 == 0 &&
              limits.max_transfer_bytes <= kMaxTransferBytes,
          "the largest transfer is a multiple of 4096, within the host's own limit");
  require(limits.depth > 0 && limits.depth <= options.depth, "the depth is at most what was asked for");
  return true;
} catch (const Error&) {
  return false;
}

Strings seeds() {
  const std::string done = raw(Answer{});
  const std::string controller = page({{offsetof(nvme_id_ctrl, mdts), 8},
                                       {offsetof(nvme_id_ctrl, maxcmd), 64},
                                       {offsetof(nvme_id_ctrl, ioccsz), 260},
                                       {offsetof(nvme_id_ctrl, icdoff), 0}});
  const std::string space = page({{offsetof(nvme_id_ns, nsze), 1'000},
                                  {offsetof(nvme_id_ns, nsze) + 4, 0},
                                  {offsetof(nvme_id_ns, nlbaf), 0},
                                  {offsetof(nvme_id_ns, dps), 0},
                                  {offsetof(nvme_id_ns, lbaf), 12 << 16}});
  const std::string enabled = raw(uint16_t{31}) + raw(Answer{1}) + raw(Answer{255}) + done + raw(Answer{1});
  const std::string with_ana =
      page({{offsetof(nvme_id_ctrl, cmic), NVME_CTRL_CMIC_MULTI_ANA_REPORTING},
            {offsetof(nvme_id_ctrl, nanagrpid), 2}}) +
      page({{offsetof(nvme_id_ns, nsze), 1},
            {offsetof(nvme_id_ns, lbaf), 9 << 16},
            {offsetof(nvme_id_ns, anagrpid), 7}}) +
      page({{offsetof(nvme_ana_log, ngrps), 2},
            {sizeof(nvme_ana_log) + offsetof(nvme_ana_group_desc, nnsids), 0},
            {sizeof(nvme_ana_log) + sizeof(nvme_ana_group_desc), 7},
            {sizeof(nvme_ana_log) + sizeof(nvme_ana_group_desc) + offsetof(nvme_ana_group_desc, state), 1}});
  return {enabled + controller + space + done + done, enabled + with_ana + done + done};
}

Strings dictionary() {
  const auto refusal = [](uint8_t code, uint64_t field) {
    return raw(Answer{field, static_cast<uint16_t>(nvme::specific_status(code) << 1)});
  };
  return {refusal(NVME_SC_CONNECT_INVALID_HOST, 0), refusal(NVME_SC_CONNECT_INVALID_PARAM, nvme::kBadSubsystemNqn)};
}

}  // namespace crowfly::fuzz
