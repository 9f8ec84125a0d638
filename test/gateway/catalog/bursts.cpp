// Gives a new catalog seeded bursts of writes that get in each other's way, and prints what came of them. A burst is
// queued without a wait, so that it shares a transaction. Either database must print the same, and its
// change records must keep a replica up.

#include <fmt/core.h>
#include <spdlog/spdlog.h>

#include <deque>
#include <random>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/db/postgres/postgres.h"
#include "gateway/catalog/db/sqlite/sqlite.h"
#include "platform/async/loop.h"
#include "test/support/catalog_replica.h"

using namespace crowfly;
using namespace crowfly::gateway;

namespace {

constexpr uint32_t kDevices = 3;
constexpr uint64_t kDeviceBlocks = 1 << 22;
constexpr size_t kKeys = 3;
constexpr size_t kRemembered = 4;
constexpr int kBurstsPerLook = 25;
constexpr const char* kWriter = "writer";

template <class Start>
auto wait(Start start) {
  return Loop::wait_for(start);
}

std::string text_of(const Stored& stored) { return fmt::format("{} {}", stored.summary.etag, to_text(stored.version)); }

layout::Segment one_block(layout::DeviceId device, uint64_t block) {
  layout::Segment segment{.bytes = 100};
  segment.shards.push_back({{device, block, 1}});
  segment.shards[0].checksums = {0};
  return segment;
}

class Bursts {
 public:
  Bursts(Catalog& catalog, uint64_t seed) : catalog_(catalog), random_(seed) {
    for (uint32_t id = 1; id <= kDevices; ++id) {
      wait([&] { return catalog_.cluster.record_device({layout::DeviceId{id}, "jbof", kDeviceBlocks}); });
    }
    for (const char* name : {"plain", "limited", "versioned", "cache"}) {
      wait([&] { return catalog_.objects.create_bucket({name}); });
      buckets_.emplace_back(name, wait([&] { return catalog_.objects.find_bucket(name); }).id);
    }
    wait([&] { return catalog_.access.set_quota(buckets_[1], {.quota_objects = kKeys + 6}); });
    wait([&] { return catalog_.objects.set_versioning(buckets_[2], Versioning::enabled); });
    wait([&] { return catalog_.caches.set_size(buckets_[3], 250); });
    arena_ = wait([&] { return catalog_.space.open_arena({}); });
    room_ =
        wait([&] { return catalog_.space.refill_arena(arena_, layout::DeviceId{1}, {}, 1, kDeviceBlocks / 4); }).at(0);
  }

  Task<> run_one() {
    if (below(8) == 0) bucket_ = below(buckets_.size());
    std::deque<std::string> outcomes;
    std::vector<Future<>> writes;
    for (size_t left = 2 + below(12); left > 0; --left)
      writes.push_back(start(note(any_write(), outcomes.emplace_back())));
    for (Future<>& write : writes) co_await write;
    for (const std::string& outcome : outcomes) fmt::print("{}\n", outcome);
    co_await look();
  }

  void check() {
    for (protocol::CheckReply page{.truncated = true}; page.truncated;) {
      page = wait([&] { return catalog_.maintenance.check({page.cursor}); });
      for (const std::string& problem : page.problems) fmt::print("problem: {}\n", problem);
    }
  }

 private:
  struct Held {
    protocol::Grant grant;
    Destination destination;
  };

  size_t below(size_t limit) { return random_() % limit; }
  std::string any_key() { return fmt::format("key{}", below(kKeys)); }
  Destination any_object() { return {buckets_[bucket_], any_key()}; }

  template <class Thing>
  Thing recent(const std::vector<Thing>& things) {
    return things.empty() ? Thing() : things[things.size() - 1 - below(std::min(kRemembered, things.size()))];
  }

  Destination any_destination() {
    if (uploads_.empty() || below(4) != 0) return any_object();
    Destination part = recent(uploads_).first;
    part.part_number = 1 + below(2);
    return part;
  }

  Commit commit_of(Destination destination, NewBlob blob) {
    Commit commit{std::move(destination), std::move(blob), Summary{100, std::to_string(below(1'000'000))}};
    if (below(8) == 0) commit.condition.etag_not_in = {"*"};
    return commit;
  }

  static Task<> note(Task<std::string> write, std::string& outcome) {
    try {
      outcome = co_await write;
    } catch (const Error& error) {
      outcome = error.code() == Code::internal_error ? fmt::format("problem: {}", error.what())
                                                     : fmt::format("refused {}", error.code().name);
    }
  }

  Task<std::string> any_write() {
    static constexpr std::array kWrites{&Bursts::put,     &Bursts::put,     &Bursts::copy,   &Bursts::remove,
                                        &Bursts::reserve, &Bursts::extend,  &Bursts::extend, &Bursts::commit,
                                        &Bursts::commit,  &Bursts::reserve, &Bursts::seldom};
    return (this->*kWrites.at(below(kWrites.size())))();
  }

  Task<std::string> put() {
    NewBlob blob{new_blob_id(), {}, {arena_}};
    blob.segments.push_back(one_block(room_.device, room_.first_block++));
    auto stored = catalog_.objects.commit(commit_of(any_destination(), std::move(blob)));
    co_return "put " + text_of(co_await stored);
  }

  Task<std::string> copy() {
    const auto [bucket, source] = recent(sources_);
    if (source.summary.size == 0) co_return "nothing";
    Commit commit{Destination{bucket, any_key()}, SharedBytes{source.row}, source.summary};
    auto stored = catalog_.objects.commit(std::move(commit));
    co_return "copied " + text_of(co_await stored);
  }

  Task<std::string> remove() {
    std::vector<Deletion> deletions(1 + below(4));
    for (Deletion& deletion : deletions) deletion.key = any_key();
    if (below(3) == 0) deletions.back().etag_in = {{recent(sources_).second.summary.etag}};
    auto deleted = catalog_.objects.delete_objects(buckets_[bucket_], std::move(deletions), false);
    const std::vector<Deleted> all = co_await deleted;
    std::string text = "deleted";
    for (const Deleted& one : all) text += one.refusal ? " no" : ' ' + to_text(one.version.value_or(kNullVersion));
    co_return text;
  }

  Task<std::string> reserve() {
    const Destination to = below(4) == 0 ? Destination{buckets_[bucket_]} : any_destination();
    const Reserver reserver{kWriter, to.bucket};
    const DeviceChoice choice{below(kDevices)};
    const protocol::ReserveRequest request{"", to.key, to.upload_id, to.part_number, 1 + below(8 << 20), 0, true};
    auto granted = to.key.empty() ? catalog_.space.reserve_batch(reserver, {8 * layout::kBlockBytes}, choice)
                                  : catalog_.space.reserve(reserver, request, choice);
    protocol::Grant grant = co_await granted;
    held_.push_back({std::move(grant), to});
    co_return fmt::format("reserved {}", held_.back().grant.segments.back().end());
  }

  Task<std::string> extend() {
    protocol::ExtendRequest request{recent(held_).grant.blob, below(2) * below(1 << 20)};
    for (uint32_t id = 1; id <= kDevices; ++id) request.controllers.push_back({layout::DeviceId{id}, "path", "host"});
    auto granted = catalog_.space.extend(kWriter, std::move(request), {below(kDevices)});
    const protocol::Grant grant = co_await granted;
    co_return fmt::format("extended {}", grant.segments.empty() ? 0 : grant.segments.back().end());
  }

  Task<std::string> commit() {
    const Held held = recent(held_);
    if (held.grant.segments.empty()) co_return "nothing";
    const layout::Extent room = held.grant.segments[0].shards[0].extent;
    const auto blob_at = [&](layout::BlobId id, uint64_t block) {
      NewBlob blob{id};
      blob.segments.push_back(one_block(room.device, room.first_block + block));
      return blob;
    };
    if (!held.destination.key.empty()) {
      auto stored =
          catalog_.space.commit_reservation(kWriter, commit_of(held.destination, blob_at(held.grant.blob, below(2))));
      co_return "committed " + text_of(co_await stored);
    }
    std::vector<Commit> commits;
    for (uint64_t block = below(2); block < 8; block += 1 + below(2)) {
      commits.push_back(commit_of({held.destination.bucket, any_key()}, blob_at(new_blob_id(), block)));
      commits.back().condition = {};
    }
    auto committed = catalog_.space.commit_batch(kWriter, held.grant.blob, std::move(commits));
    const std::vector<VersionId> versions = co_await committed;
    co_return "batch " + to_text(versions.back());
  }

  Task<std::string> seldom() {
    const auto [upload, parts] = recent(uploads_);
    const size_t choice = below(7);
    if (choice < 2) {
      Destination begun = any_object();
      auto created = catalog_.objects.create_upload(begun.bucket, {begun.key});
      const Upload made = co_await created;
      begun.upload_id = made.id;
      uploads_.emplace_back(std::move(begun), std::vector<Part>());
      co_return "began";
    }
    if (choice == 2) {
      auto stored = catalog_.objects.complete_upload(upload, parts, {100 * parts.size(), "whole"}, {});
      co_return "completed " + text_of(co_await stored);
    }
    if (choice == 3) {
      auto reclaimed = catalog_.space.reclaim(INT64_MAX);
      co_await reclaimed;
      co_return "reclaimed";
    }
    const Versioning versioning = below(2) == 0 ? Versioning::enabled : Versioning::suspended;
    auto done = choice == 4   ? catalog_.objects.abort_upload(upload)
                : choice == 5 ? catalog_.space.release(kWriter, {recent(held_).grant.blob})
                              : catalog_.objects.set_versioning(buckets_[2], versioning);
    co_await done;
    co_return fmt::format("did {}", choice);
  }

  // Prints what is stored, and learns of the rows that later writes can name.
  Task<> look() {
    if (below(3) == 0) co_await catalog_.caches.record_uses();
    for (size_t key = 0; key < kKeys; ++key) {
      try {
        auto resolved = catalog_.objects.resolve({buckets_[bucket_], fmt::format("key{}", key)}, {}, true);
        const Resolved found = co_await resolved;
        fmt::print("found {} {} {}\n", number(found.object.row), found.object.summary.etag, found.feed);
        sources_.emplace_back(buckets_[bucket_], found.object);
      } catch (const Error& error) {
        fmt::print("{}{}\n", error.code() == Code::internal_error ? "problem: " : "", error.what());
      }
    }
    for (size_t i = uploads_.size(); i-- > uploads_.size() - std::min(kRemembered, uploads_.size());) {
      try {
        auto listed = catalog_.objects.list_parts(uploads_[i].first, 0, 10);
        const PartList list = co_await listed;
        uploads_[i].second = list.parts;
        for (const Part& part : list.parts) fmt::print("part {} {}\n", part.number, part.summary.etag);
      } catch (const Error& error) {
        fmt::print("{}\n", error.what());
      }
    }
    auto counted = catalog_.cluster.usage();
    const ClusterStatus usage = co_await counted;
    for (const DeviceStatus& device : usage.devices) {
      fmt::print("space {} {} {} {}\n", device.free_bytes, device.reserved_bytes, device.live_bytes,
                 device.retired_bytes);
    }
    auto listed = catalog_.access.list_usage({}, "", buckets_.size());
    const std::vector<protocol::BucketUsage> all = co_await listed;
    for (const protocol::BucketUsage& one : all)
      fmt::print("usage {} {} {}\n", one.usage.bytes, one.usage.objects, one.evictions);
  }

  Catalog& catalog_;
  std::mt19937_64 random_;
  std::vector<BucketName> buckets_;
  size_t bucket_ = 0;
  ReservationId arena_;
  layout::Extent room_;
  std::vector<Held> held_;
  std::vector<std::pair<Destination, std::vector<Part>>> uploads_;
  std::vector<std::pair<BucketName, Object>> sources_;
};

}  // namespace

int main(int count, char** arguments) try {
  if (count != 4) throw std::invalid_argument("usage: crowfly-catalog-bursts FILE|URL SEED BURSTS");
  spdlog::set_level(spdlog::level::err);
  const std::string place = arguments[1];
  const bool is_url = place.starts_with("postgresql://");
  const auto catalog = is_url ? std::make_unique<Catalog>(DatabaseUrl{place}, 2) : std::make_unique<Catalog>(place, 2);
  Bursts bursts(*catalog, std::stoull(arguments[2]));
  test::CatalogReplica replica;
  const auto follow = [&](auto&& connection) {
    connection.begin_reading();
    for (const ObjectEvent& event : replica.follow(connection)) {
      fmt::print("event {} {} {}\n", static_cast<int>(event.kind), event.key, number(event.row));
    }
  };
  for (int left = std::stoi(arguments[3]); left > 0; --left) {
    wait([&] { return bursts.run_one(); });
    if (left % kBurstsPerLook != 1) continue;
    is_url ? follow(sql::Postgres(place, std::chrono::seconds(60)))
           : follow(sql::Sqlite(place, sql::Sqlite::Role::reader));
  }
  bursts.check();
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
