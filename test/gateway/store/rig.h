#pragma once

#include <map>

#include "gateway/catalog/db/sqlite/sqlite.h"
#include "gateway/catalog/space/extents.h"
#include "gateway/space/sweeper.h"
#include "gateway/store/store.h"
#include "layout/stored_form.h"
#include "platform/async/loop.h"
#include "test/support/bytes.h"
#include "test/support/catch.h"
#include "test/support/memory_devices.h"
#include "test/support/scratch_folder.h"

namespace crowfly::gateway {

using namespace std::chrono_literals;

template <class Start>
auto wait(Start start) {
  return Loop::wait_for(start);
}

template <class Action>
std::optional<Code> refusal_of(Action action) try {
  action();
  return std::nullopt;
} catch (const Error& error) {
  return error.code();
}

inline std::string random_text(size_t size, uint64_t seed) {
  return std::string(platform::chars_of(test::random_bytes(size, seed)));
}

struct TextSource : Source {
  explicit TextSource(std::string_view given) : text(given) {}
  uint64_t size() const override { return text.size(); }
  Task<> fill(std::span<std::byte> buffer) override {
    if (sent + buffer.size() > cut_at) throw Error(Code::incomplete_body, "cut");
    sent += text.copy(reinterpret_cast<char*>(buffer.data()), buffer.size(), sent);
    co_return;
  }
  Task<Summary> finish() override { co_return Summary{text.size(), "etag"}; }

  std::string_view text;
  size_t sent = 0;
  size_t cut_at = SIZE_MAX;
};

struct TextSink : Sink {
  Task<> write(std::span<const std::byte> bytes) override {
    text.append(platform::chars_of(bytes));
    co_return;
  }

  std::string text;
};

// The real store, catalog and engine, on devices in memory and a clock that the test moves.
struct Rig {
  static constexpr uint32_t kDevices = 3;
  static constexpr size_t kWindow = 6;
  static constexpr uint64_t kDeviceBytes = 10 << 20;
  static constexpr uint64_t kPoolBlocks =
      kDevices * (kDeviceBytes / layout::kBlockBytes - 2 * layout::kLabelAreaBlocks);

  // What a gateway has in memory.
  struct Running {
    Running(Rig& rig, std::chrono::milliseconds lease)
        : buffers(rig.buffer_bytes),
          engine(rig.devices.engine_options()),
          arenas(rig.catalog, engine),
          leases(
              rig.catalog.space, [&rig] { return rig.now; }, lease),
          sweeper(
              rig.catalog.space, rig.catalog.cluster, [&rig] { return rig.now; }, lease,
              wait([&] { return rig.catalog.cluster.cluster(); }).longest_lease),
          blob_repairer(rig.catalog.maintenance, engine, arenas, leases, buffers, kWindow),
          store{rig.catalog.objects,
                rig.catalog.cluster,
                rig.catalog.caches,
                engine,
                arenas,
                leases,
                buffers,
                blob_repairer,
                kWindow,
                keyring} {
      engine.set_devices(rig.devices.list);
    }

    Buffers buffers;
    engine::Engine engine;
    Arenas arenas;
    ReadLeases leases;
    Sweeper sweeper;
    Keyring keyring;
    BlobRepairer blob_repairer;
    Store store;
  };

  test::ScratchFolder folder;
  test::MemoryDevices devices{kDevices, kDeviceBytes};
  Catalog catalog{folder.path() / "catalog.db", 1};
  layout::Instant now{};
  size_t buffer_bytes = 20 << 20;  // From the next start.
  std::optional<Running> running;

  Rig() {
    for (const protocol::Device& device : devices.list.devices) {
      wait([&] { return catalog.cluster.record_device({device.id, device.jbof, device.blocks}); });
    }
    wait([&] { return catalog.objects.create_bucket({"bucket"}); });
    start();
  }

  // As after a crash, if one is running.
  void start(std::chrono::milliseconds lease = 30s) {
    running.reset();
    wait([&] { return catalog.cluster.start_epoch(lease); });
    running.emplace(*this, lease);
  }

  void put(const std::string& key, const std::string& text, size_t cut_at = SIZE_MAX) {
    TextSource source(text);
    source.cut_at = cut_at;
    wait([&] { return running->store.put({"bucket", key}, source, {}, {}); });
  }
  void remove(const std::string& key) {
    wait([&] { return catalog.objects.delete_objects("bucket", {{key}}, false); });
  }
  std::shared_ptr<LeasedLayout> open(const std::string& key, Selection selection = {}) {
    return wait([&] { return running->store.open({"bucket", key}, selection, true); });
  }
  // Compared here, so that a failure does not print megabytes.
  bool holds(const std::shared_ptr<LeasedLayout>& leased, std::string_view text) {
    TextSink sink;
    wait([&] { return running->store.read(leased, sink); });
    return sink.text == text;
  }
  void sweep_after(std::chrono::milliseconds time) {
    now += time;
    wait([&] { return running->sweeper.sweep(); });
  }

  uint64_t count_of(const std::string& rows) const {
    sql::Sqlite connection(folder.path() / "catalog.db", sql::Sqlite::Role::reader);
    return sql::Transaction(connection).value(sql::Select<uint64_t()>{{}, "SELECT count(*) FROM " + rows});
  }

  // Blocks by state, having checked the catalog's invariants against each other.
  std::map<std::string, uint64_t> audit() const {
    sql::Sqlite connection(folder.path() / "catalog.db", sql::Sqlite::Role::reader);
    sql::Transaction db(connection);
    std::map<std::string, uint64_t> blocks;
    for (const protocol::Device& device : devices.list.devices) {
      uint64_t next = layout::kLabelAreaBlocks;
      std::string previous;
      for (const auto& [extent, state, owner] : db.under(kExtents, device.id)) {
        REQUIRE(extent.first_block == next);
        REQUIRE((std::exchange(previous, state) != "free" || state != "free"));
        next += extent.blocks;
        blocks[state] += extent.blocks;
      }
      REQUIRE(next == device.blocks - layout::kLabelAreaBlocks);
    }
    std::map<std::string, uint64_t> placed;
    const sql::Select<std::tuple<std::string, sql::Blob, sql::Blob>()> placements{
        {}, "SELECT 'live', id, placement FROM blobs UNION ALL SELECT 'retired', blob, placement FROM retirements"};
    for (const auto& [state, blob, placement] : db.rows(placements)) {
      for (const layout::Extent& extent : extents::of(layout::decode_placement(placement))) {
        const ExtentRow row = db.at(kExtents, extent.device, extent.first_block);
        REQUIRE((row.extent.blocks == extent.blocks && row.state == state && row.owner == blob));
        placed[state] += extent.blocks;
      }
    }
    REQUIRE(placed["live"] == blocks["live"]);
    REQUIRE(placed["retired"] == blocks["retired"]);
    REQUIRE(count_of("blobs WHERE refs != (SELECT count(*) FROM pieces WHERE blob = id)") == 0);
    REQUIRE(count_of("pieces WHERE row NOT IN (SELECT row FROM objects UNION SELECT row FROM history UNION "
                     "SELECT row FROM parts)") == 0);
    return blocks;
  }
};

}  // namespace crowfly::gateway
