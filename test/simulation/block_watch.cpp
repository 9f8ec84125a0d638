#include "test/simulation/block_watch.h"

#include <fstream>

#include "gateway/error.h"
#include "layout/label.h"
#include "test/simulation/os/scheduler.h"
#include "test/simulation/record.h"

namespace crowfly::simulation {
namespace {

using layout::kBlockBytes;
namespace sql = gateway::sql;

constexpr uint64_t kWritesPerComparison = 32;

const sql::Select<std::pair<std::string, uint64_t>(uint32_t, uint64_t, uint64_t)> kExtentsTouching{
    {}, "SELECT state, first_block FROM extents WHERE device = $1 AND first_block < $2 AND first_block + blocks > $3"};
const sql::Select<std::pair<uint64_t, uint64_t>(uint32_t)> kLiveExtents{
    {}, "SELECT first_block, blocks FROM extents WHERE device = $1 AND state = 'live' ORDER BY 1"};
const sql::Select<uint64_t()> kPagesInUse{{}, "SELECT pgoffset FROM dbstat"};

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
  look_when_possible([&] { follow_changes(); });
}

void BlockWatch::follow_changes() {
  const std::unique_ptr<sql::Sqlite, void (*)(sql::Sqlite*)> snapshot(&catalog_.value(),
                                                                      [](auto* db) { db->abandon(); });
  snapshot->begin_reading();
  try {
    for (size_t events = replica_.follow(*snapshot).size(); events > 0; --events) count("event replayed");
  } catch (const test::CatalogReplica::Diverged& error) {
    fail("wrong change record", error.what());
  }
}

void BlockWatch::close() {
  const Instant instant;
  catalog_.reset();
}

void BlockWatch::forget() { replica_ = {}; }

void BlockWatch::check_write(const std::filesystem::path& device_file, uint64_t offset, uint64_t bytes) {
  if (!catalog_) return;
  look([&] {
    const uint32_t device = device_number_of(device_file);
    if (++writes_ % kWritesPerComparison == 0) follow_changes();
    for (const auto& [state, first_block] : sql::Transaction(*catalog_).all(
             kExtentsTouching, device, layout::divide_up(offset + bytes, kBlockBytes), offset / kBlockBytes)) {
      if (state == "reserved") continue;
      if (state != "quarantined") {
        fail("unfenced write", fmt::format("a write to block {} of device {} landed on the {} extent at {}",
                                           offset / kBlockBytes, device, state, first_block));
      }
      count("write landed in quarantine");
    }
  });
}

std::optional<uint64_t> BlockWatch::choose_live_block(const std::filesystem::path& device_file) {
  if (!catalog_) return std::nullopt;
  std::vector<uint64_t> blocks;
  look([&] {
    for (const auto& [first, length] : sql::Transaction(*catalog_).all(kLiveExtents, device_number_of(device_file))) {
      blocks.push_back(first + random_below(length));
    }
  });
  return blocks.empty() ? std::nullopt : std::optional(one_of(blocks) * kBlockBytes);
}

uint64_t BlockWatch::choose_catalog_page() {
  std::vector<uint64_t> pages;
  look_when_possible([&] { pages = sql::Transaction(catalog_.value()).all(kPagesInUse); });
  return one_of(pages);
}

uint64_t BlockWatch::count_reserved_blocks() {
  return ask("SELECT sum(blocks) FROM extents WHERE state = 'reserved' AND owner NOT IN (SELECT id FROM journal_logs)");
}

uint64_t BlockWatch::count_used_blocks() {
  return ask(
      "SELECT sum(blocks) FROM extents WHERE state NOT IN ('free', 'reserved') AND "
      "owner NOT IN (SELECT blob FROM snapshots)");
}

uint64_t BlockWatch::ask(const char* query) {
  uint64_t answer = 0;
  look_when_possible([&] { answer = sql::Transaction(catalog_.value()).value(sql::Select<uint64_t()>{{}, query}); });
  return answer;
}

}  // namespace crowfly::simulation
