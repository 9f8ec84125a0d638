#include "test/simulation/block_watch.h"

#include <fstream>

#include "gateway/error.h"
#include "layout/label.h"
#include "test/simulation/os/scheduler.h"
#include "test/simulation/record.h"

namespace crowfly::simulation {
namespace {

using layout::kBlockBytes;

// Unseen by the gateway. False if one of its threads stands just inside a lock of SQLite's, which it cannot leave
// meanwhile.
bool look(const std::function<void()>& at_catalog) try {
  const Instant instant;
  at_catalog();
  return true;
} catch (const gateway::Error& error) {
  if (!std::string_view(error.what()).ends_with("locking protocol")) fail("broken catalog", error.what());
  count("look put off");
  return false;
}

void look_when_possible(const std::function<void()>& at_catalog) {
  while (!look(at_catalog)) sleep_for(1ms);
}

}  // namespace

uint32_t device_number_of(const std::filesystem::path& device_file) {
  layout::LabelBlock block{};
  std::ifstream(device_file, std::ios::binary).read(reinterpret_cast<char*>(block.data()), block.size());
  const auto label = layout::decode_label(block);
  return label ? number(label->device) : 0;
}

void BlockWatch::open(const std::filesystem::path& catalog) {
  look_when_possible([&] { catalog_.emplace(catalog, gateway::sql::Sqlite::Role::reader); });
}

void BlockWatch::close() {
  const Instant instant;
  catalog_.reset();
}

void BlockWatch::check_write(const std::filesystem::path& device_file, uint64_t offset, uint64_t bytes) {
  if (!catalog_) return;
  look([&] {
    const uint32_t device = device_number_of(device_file);
    auto row = catalog_->query(
        "SELECT state, first_block FROM extents WHERE device = ? AND first_block < ? AND first_block + blocks > ?",
        device, layout::divide_up(offset + bytes, kBlockBytes), offset / kBlockBytes);
    while (row.next()) {
      if (row.view(0) == "reserved") continue;
      if (row.view(0) != "quarantined") {
        fail("unfenced write", fmt::format("a write to block {} of device {} landed on the {} extent at {}",
                                           offset / kBlockBytes, device, row.view(0), row.number(1)));
      }
      count("write landed in quarantine");
    }
  });
}

std::optional<uint64_t> BlockWatch::choose_live_block(const std::filesystem::path& device_file) {
  if (!catalog_) return std::nullopt;
  std::vector<uint64_t> blocks;
  look([&] {
    auto row = catalog_->query("SELECT first_block, blocks FROM extents WHERE device = ? AND state = 'live' ORDER BY 1",
                               device_number_of(device_file));
    while (row.next()) blocks.push_back(row.number(0) + random_below(row.number(1)));
  });
  return blocks.empty() ? std::nullopt : std::optional(one_of(blocks) * kBlockBytes);
}

uint64_t BlockWatch::choose_catalog_page() {
  std::vector<uint64_t> pages;
  look_when_possible([&] {
    for (auto row = catalog_.value().query("SELECT pgoffset FROM dbstat"); row.next();) pages.push_back(row.number(0));
  });
  return one_of(pages);
}

uint64_t BlockWatch::count_reserved_blocks() { return ask("SELECT sum(blocks) FROM extents WHERE state = 'reserved'"); }

uint64_t BlockWatch::count_used_blocks() {
  return ask(
      "SELECT sum(blocks) FROM extents WHERE state NOT IN ('free', 'reserved') AND "
      "owner NOT IN (SELECT blob FROM snapshots)");
}

uint64_t BlockWatch::ask(const char* query) {
  uint64_t answer = 0;
  look_when_possible([&] { answer = catalog_.value().number(query); });
  return answer;
}

}  // namespace crowfly::simulation
