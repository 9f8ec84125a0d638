// Checks the catalog against itself. Each page is a snapshot of its own, and judges only what must hold within one, so
// the writes between pages cannot look like damage.

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/quotas.h"
#include "gateway/catalog/steps.h"
#include "layout/label.h"
#include "layout/stored_form.h"

namespace crowfly::gateway {
namespace {

using layout::BlobId;
using layout::DeviceId;
using layout::Extent;
using Stage = protocol::CheckCursor::Stage;

constexpr size_t kRowsPerPage = 10'000;
constexpr size_t kShardsPerPage = 250'000;
constexpr size_t kProblemsPerPage = 1'000;
constexpr size_t kExtentsAtOnce = 256;

std::string text_of(const Extent& extent) {
  return fmt::format("blocks {} to {} of device {}", extent.first_block, extent.end_block() - 1, number(extent.device));
}

bool precedes(const Extent& left, const Extent& right) {
  return std::tie(left.device, left.first_block, left.blocks) < std::tie(right.device, right.first_block, right.blocks);
}

class Page {
 public:
  Page(sql::Connection& db, const protocol::CheckRequest& request)
      : db_(db), max_rows_(request.max_rows == 0 ? SIZE_MAX : request.max_rows), reply_{request.cursor} {}

  protocol::CheckReply run() {
    bool is_stage_done = false;
    switch (cursor().stage) {
      case Stage::extents:
        is_stage_done = check_extents();
        break;
      case Stage::blobs:
        is_stage_done = check_blobs();
        break;
      case Stage::retirements:
        is_stage_done = check_retirements();
        break;
      case Stage::references:
        is_stage_done = check_references();
        break;
      default:
        throw Error(Code::invalid_argument, "The cursor is not one that a check gave.");
    }
    check_named();
    if (is_stage_done) cursor() = {static_cast<Stage>(number(cursor().stage) + 1)};
    reply_.truncated = cursor().stage != Stage::done;
    return std::move(reply_);
  }

 private:
  struct Named {
    std::string_view state;
    BlobId blob;
    Extent extent;
  };

  protocol::CheckCursor& cursor() { return reply_.cursor; }

  // Counts a row, unless the page is full.
  bool has_room() {
    return rows_++ < std::min(max_rows_, kRowsPerPage) && shards_ < kShardsPerPage &&
           reply_.problems.size() < kProblemsPerPage;
  }

  template <class... Values>
  void report(fmt::format_string<Values...> format, Values&&... values) {
    reply_.problems.push_back(fmt::format(format, std::forward<Values>(values)...));
  }

  // Throws layout::FormatError.
  void add_extents(std::string_view placement, std::vector<Extent>& extents) {
    for (const layout::Segment& segment : layout::decode_placement(placement)) {
      for (const layout::Shard& shard : segment.shards) extents.push_back(shard.extent);
      shards_ += segment.shards.size();
    }
  }

  // Each of these four returns whether its stage is done.

  bool check_extents() {
    const DeviceId device = cursor().device;
    const uint64_t blocks = db_.number("SELECT blocks FROM devices WHERE id = ?", device);
    if (blocks == 0) {
      if (db_.number("SELECT 1 FROM extents WHERE device = ? LIMIT 1", device) != 0) {
        report("device {} has extents, but no record", number(device));
      }
    } else if (!check_partition(device, blocks - layout::kLabelAreaBlocks)) {
      return false;
    }
    const auto next =
        static_cast<DeviceId>(db_.number("SELECT min(id) FROM (SELECT min(id) id FROM devices WHERE id > ?1 "
                                         "UNION ALL SELECT min(device) FROM extents WHERE device > ?1) AS later",
                                         device));
    cursor() = {Stage::extents, next};
    return next <= device;
  }

  bool check_partition(DeviceId device, uint64_t end) {
    uint64_t reached =
        std::max(layout::kLabelAreaBlocks,
                 db_.number("SELECT first_block + blocks FROM extents WHERE device = ? AND first_block < ? "
                            "ORDER BY first_block DESC LIMIT 1",
                            device, cursor().from));
    auto row = db_.scan(
        "SELECT first_block, blocks, state, owner, CASE WHEN state = 'live' THEN "
        "(SELECT placement FROM blobs WHERE id = owner AND length(placement) <= 1024) END "
        "FROM extents WHERE device = ? AND first_block >= ? ORDER BY 1",
        device, cursor().from);
    while (row.next()) {
      const Extent extent{device, row.number(0), row.number(1)};
      cursor().from = extent.first_block;
      if (!has_room()) return false;
      ++reply_.extents;
      if (extent.first_block > reached) report_gap({device, reached, extent.first_block - reached});
      if (extent.first_block < layout::kLabelAreaBlocks || extent.end_block() > end) {
        report("{} are not between its labels", text_of(extent));
      } else if (extent.first_block < reached) {
        report("{} overlap an earlier extent", text_of(extent));
      }
      reached = std::max(reached, extent.end_block());
      if (!is_claimed(extent, row.view(2), row.view(3), row.view(4))) {
        report("{} are {}, but their owner {} does not claim them", text_of(extent), row.view(2),
               platform::to_hex(row.view(3).substr(0, BlobId::kBytes)));
      }
    }
    if (reached < end) report_gap({device, reached, end - reached});
    const uint64_t counted = db_.number("SELECT free_blocks FROM devices WHERE id = ?", device);
    const uint64_t found = db_.number("SELECT sum(blocks) FROM extents WHERE state = 'free' AND device = ?", device);
    if (counted != found) report("device {} counts {} free blocks, but has {}", number(device), counted, found);
    return true;
  }

  void report_gap(const Extent& gap) { report("{} are in no extent", text_of(gap)); }

  // A short placement comes with its extent, which spares a query.
  bool is_claimed(const Extent& extent, std::string_view state, std::string_view owner, std::string_view placement) {
    const sql::Bytes id{owner};
    if (state == "free") return owner.empty();
    if (state == "reserved") return db_.number("SELECT ended_at IS NULL FROM reservations WHERE id = ?", id) != 0;
    if (state == "quarantined") return db_.number("SELECT quarantined FROM reservations WHERE id = ?", id) != 0;
    const auto [claims, is_new] = claims_.try_emplace(std::string(state).append(owner));
    if (is_new) {
      try {
        if (placement.empty()) {
          auto row = db_.query(state == "live" ? "SELECT placement FROM blobs WHERE id = ?"
                                               : "SELECT placement FROM retirements WHERE blob = ?",
                               id);
          while (row.next()) add_extents(row.view(0), claims->second);
        } else {
          add_extents(placement, claims->second);
        }
      } catch (const layout::FormatError&) {  // NOLINT(bugprone-empty-catch): a later stage names it
      }
      std::ranges::sort(claims->second, precedes);
    }
    return std::ranges::binary_search(claims->second, extent, precedes);
  }

  bool check_blobs() {
    for (auto row = db_.scan("SELECT id, placement FROM blobs WHERE id > ? ORDER BY id", cursor().after_blob);
         row.next();) {
      if (!has_room()) return false;
      ++reply_.blobs;
      cursor().after_blob = row.id<BlobId>(0);
      check_placement("live", cursor().after_blob, row.view(1));
    }
    return true;
  }

  bool check_retirements() {
    for (auto row = db_.scan("SELECT ticket, blob, placement FROM retirements WHERE ticket >= ? ORDER BY ticket",
                             cursor().from);
         row.next();) {
      cursor().from = row.number(0);
      if (!has_room()) return false;
      check_placement("retired", row.id<BlobId>(1), row.view(2));
    }
    return true;
  }

  void check_placement(std::string_view state, const BlobId& blob, std::string_view placement) try {
    std::vector<Extent> extents;
    add_extents(placement, extents);
    for (const Extent& extent : extents) named_.push_back({state, blob, extent});
    if (named_.size() >= kExtentsAtOnce) check_named();
  } catch (const layout::FormatError& error) {
    check_named();
    report("the placement of {} blob {} cannot be read: {}", state, blob.hex(), error.what());
  }

  void check_named() {
    const auto is_recorded = [&](const Named& one) {
      return db_.number("SELECT blocks FROM extents WHERE device = ? AND first_block = ? AND state = ? AND owner = ?",
                        one.extent.device, one.extent.first_block, one.state, one.blob) == one.extent.blocks;
    };
    db_.rehearse([&] { std::ranges::for_each(named_, is_recorded); });
    for (const Named& one : std::exchange(named_, {})) {
      if (is_recorded(one)) continue;
      report("{} blob {} names {}, which are not recorded as its own", one.state, one.blob.hex(), text_of(one.extent));
    }
  }

  bool check_references() {
    struct Count {
      BlobId blob;
      uint64_t recorded = 0;
      uint64_t found = 0;

      std::string_view raw() const { return blob.raw(); }  // Which sorts as SQLite does.
    };
    const size_t limit = std::min(max_rows_, kRowsPerPage);
    std::vector<Count> counts;
    for (auto row =
             db_.query("SELECT id, refs FROM blobs WHERE id > ? ORDER BY id LIMIT ?", cursor().after_blob, limit);
         row.next();) {
      counts.push_back({row.id<BlobId>(0), row.number(1)});
    }
    const bool is_last = counts.size() < limit;
    const BlobId last = is_last ? BlobId::from_raw(std::string(BlobId::kBytes, '\xFF')) : counts.back().blob;
    uint64_t unnamed = 0;
    const auto may_name = [&] {
      const bool is_full = reply_.problems.size() >= kProblemsPerPage;
      unnamed += is_full ? 1 : 0;
      return !is_full;
    };
    for (auto row = db_.scan("SELECT blob, row FROM (SELECT blob, row FROM pieces UNION ALL SELECT blob, 0 FROM "
                             "snapshots) AS named WHERE blob > ? AND blob <= ?",
                             cursor().after_blob, last);
         row.next();) {
      const auto count = std::ranges::lower_bound(counts, row.view(0), {}, &Count::raw);
      if (count != counts.end() && count->raw() == row.view(0)) {
        ++count->found;
      } else if (may_name()) {
        report("row {} names blob {}, which does not exist", row.number(1),
               platform::to_hex(row.view(0).substr(0, BlobId::kBytes)));
      }
    }
    for (const Count& count : counts) {
      if (count.found == count.recorded || !may_name()) continue;
      report("blob {} has a reference count of {}, but {} piece(s) name it", count.blob.hex(), count.recorded,
             count.found);
    }
    if (unnamed > 0) report("{} more references are wrong", unnamed);
    cursor().after_blob = last;
    return is_last;
  }

  sql::Connection& db_;
  const size_t max_rows_;
  protocol::CheckReply reply_;
  size_t rows_ = 0;
  size_t shards_ = 0;
  std::vector<Named> named_;                           // By placements, and not yet looked up.
  std::map<std::string, std::vector<Extent>> claims_;  // By state and owner; sorted.
};

}  // namespace

protocol::CheckReply steps::check(sql::Connection& db, const protocol::CheckRequest& request) try {
  return Page(db, request).run();
} catch (const layout::FormatError& error) {
  return {.cursor = protocol::CheckCursor{Stage::done},
          .problems = {std::string("a row cannot be read: ") + error.what()}};
}

Future<protocol::CheckReply> MaintenanceCatalog::check(protocol::CheckRequest request) {
  return database_.read([this, request](sql::Connection& db) {
    protocol::CheckReply page = steps::check(db, request);
    if (!page.problems.empty()) {
      const auto place = db.is_postgres() ? CatalogDamaged::Place::postgres : CatalogDamaged::Place::file;
      database_.note_damage({place, page.problems.front()});
    }
    // A wrong count of usage endangers no object, so it stops nothing.
    if (!page.truncated)
      std::ranges::move(quotas::find_miscounts(db, kProblemsPerPage), std::back_inserter(page.problems));
    return page;
  });
}

}  // namespace crowfly::gateway
