#include <catch2/catch.hpp>
#include <random>

#include "gateway/catalog/journal_records.h"

namespace crowfly::gateway {
namespace {

using Devices = Anchor::Devices;

Devices devices_in(unsigned bits) {
  Devices devices;
  for (uint32_t id = 1; bits != 0; ++id, bits >>= 1) {
    if ((bits & 1) != 0) devices.insert(layout::DeviceId{id});
  }
  return devices;
}

// A letter for each device's JBOF.
Anchor anchor_of(std::string_view jbofs, Strength full, Strength least, const Devices& logs) {
  Anchor anchor{.full = full, .least = least};
  for (const char jbof : jbofs) {
    anchor.devices.push_back({layout::DeviceId(anchor.devices.size() + 1), {jbof}, {}, /*takes_logs=*/true});
  }
  for (const layout::DeviceId device : logs) anchor.logs.push_back({.device = device});
  return anchor;
}

Anchor random_anchor(std::mt19937& random) {
  const auto up_to = [&random](uint32_t most) { return 1 + static_cast<uint32_t>(random() % most); };
  std::string jbofs(up_to(6), ' ');
  for (char& jbof : jbofs) jbof = static_cast<char>('a' + random() % 4);
  const Anchor bare = anchor_of(jbofs, {}, {}, {});
  const Strength all = bare.strength_of(bare.log_devices());
  const uint32_t devices = up_to(all.devices);
  const Strength full{devices, up_to(std::min(devices, all.jbofs))};
  const Strength least{up_to(full.devices), up_to(full.jbofs)};
  Devices logs;
  while (!bare.are_enough(logs, least)) logs = devices_in(up_to((1U << all.devices) - 1));
  return anchor_of(jbofs, full, least, logs);
}

TEST_CASE("no partition lets one gateway change things while another answers on the other side") {
  std::mt19937 random(18);  // NOLINT(cert-msc51-cpp,cert-msc32-c,bugprone-random-generator-seed)
  int takeovers = 0;
  for (int round = 0; round < 300; ++round) {
    const Anchor anchor = random_anchor(random);
    const unsigned all = (1U << anchor.devices.size()) - 1;
    const Devices behind = devices_in(round % 2 == 0 ? 0 : random() & all);
    for (unsigned ours = 1; ours <= all; ++ours) {
      if (!anchor.are_enough(devices_in(ours), anchor.least)) continue;
      for (unsigned theirs = all & ~ours; theirs != 0; theirs = (theirs - 1) & all & ~ours) {
        CAPTURE(round, ours, theirs);
        if (anchor.may_take_over(devices_in(ours), behind, /*may_have_rival=*/true)) {
          ++takeovers;
          REQUIRE_FALSE(anchor.would_show_takeover(devices_in(theirs), behind));
        }
        REQUIRE_FALSE((anchor.may_take_over(devices_in(ours), behind, /*may_have_rival=*/false) &&
                       anchor.may_take_over(devices_in(theirs), behind, /*may_have_rival=*/false) &&
                       anchor.are_enough(devices_in(theirs), anchor.least)));
      }
    }
  }
  CHECK(takeovers > 300);
}

TEST_CASE("a running gateway goes on reading after any loss that the redundancy covers") {
  CHECK(anchor_of("ab", {2, 2}, {1, 1}, devices_in(0b11)).would_show_takeover(devices_in(0b10), {}));
  CHECK(anchor_of("abc", {3, 3}, {2, 2}, devices_in(0b111)).would_show_takeover(devices_in(0b100), {}));
  const Anchor rebuilt = anchor_of("abc", {2, 2}, {2, 2}, devices_in(0b110));
  CHECK(rebuilt.would_show_takeover(devices_in(0b100), /*behind=*/devices_in(0b001)));
  CHECK_FALSE(rebuilt.would_show_takeover(devices_in(0b100), {}));
}

}  // namespace
}  // namespace crowfly::gateway
