// Checks the catalog against itself. Each page is a snapshot of its own, and judges only what must hold within one, so
// the writes between pages cannot look like damage.

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "gateway/catalog/caches/eviction.h"
#include "gateway/catalog/maintenance/maintenance_catalog.h"
#include "gateway/catalog/space/extents.h"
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

const sql::Select<bool(DeviceId)> kHasExtents{{kExtents}, "SELECT 1 FROM extents WHERE device = $1 LIMIT 1"};
const sql::Select<DeviceId(DeviceId)> kNextDevice{
    {kDevices, kExtents},
    "SELECT min(id) FROM (SELECT min(id) id FROM devices WHERE id > $1 UNION ALL "
    "SELECT min(device) FROM extents WHERE device > $1) AS later"};
const sql::Select<uint64_t(DeviceId, uint64_t)> kEndOfExtentBefore{
    {kExtents},
    "SELECT first_block + blocks FROM extents WHERE device = $1 AND first_block < $2 ORDER BY first_block DESC LIMIT "
    "1"};
// A short placement comes with its extent, which spares a query.
const sql::Scan<std::tuple<Extent, std::string_view, sql::Bytes, sql::Bytes>(DeviceId, uint64_t)> kExtentsWithPlacement{
    {kExtents, kBlobs},
    "SELECT device, first_block, blocks, state, owner, CASE WHEN state = 'live' THEN "
    "(SELECT placement FROM blobs WHERE id = owner AND length(placement) <= 1024) END "
    "FROM extents WHERE device = $1 AND first_block >= $2 ORDER BY first_block"};
const sql::Select<uint64_t(DeviceId)> kSumFreeBlocks{
    {kExtents}, "SELECT sum(blocks) FROM extents WHERE state = 'free' AND device = $1"};
const sql::Select<std::pair<bool, bool>(sql::Bytes)> kIsUnendedAndQuarantined{
    {kReservations}, "SELECT ended_at IS NULL, quarantined FROM reservations WHERE id = $1"};
const sql::Select<sql::Bytes(sql::Bytes)> kLivePlacement{{kBlobs}, "SELECT placement FROM blobs WHERE id = $1"};
const sql::Select<sql::Bytes(sql::Bytes)> kRetiredPlacements{{kRetirements},
                                                             "SELECT placement FROM retirements WHERE blob = $1"};
const sql::Scan<std::pair<BlobId, sql::Bytes>(BlobId)> kPlacementsAfter{
    {kBlobs}, "SELECT id, placement FROM blobs WHERE id > $1 ORDER BY id"};
const sql::Scan<RetirementRow(uint64_t)> kRetirementsOnward{
    {kRetirements}, kRetirements.select() + " WHERE ticket >= $1 ORDER BY ticket"};
const sql::Select<bool(Extent, std::string_view, BlobId)> kIsRecorded{
    {kExtents},
    sql::with_batch_form(
        "SELECT blocks = {2} FROM extents WHERE device = {0} AND first_block = {1} AND state = {3} AND owner = {4}")};
const sql::Select<std::pair<BlobId, uint64_t>(BlobId, size_t)> kReferenceCounts{
    {kBlobs}, "SELECT id, refs FROM blobs WHERE id > $1 ORDER BY id LIMIT $2"};
const sql::Scan<std::pair<sql::Bytes, uint64_t>(BlobId, BlobId)> kReferencesBetween{
    {kPieces, kSnapshots},
    "SELECT blob, row FROM (SELECT blob, row FROM pieces UNION ALL SELECT blob, 0 FROM snapshots) AS named "
    "WHERE blob > $1 AND blob <= $2"};

std::string text_of(const Extent& extent) {
  return fmt::format("blocks {} to {} of device {}", extent.first_block, extent.end_block() - 1, number(extent.device));
}

bool precedes(const Extent& left, const Extent& right) {
  return std::tie(left.device, left.first_block, left.blocks) < std::tie(right.device, right.first_block, right.blocks);
}

class Page {
 public:
  Page(sql::Transaction& db, const protocol::CheckRequest& request)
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
  void add_extents(std::string_view placement, std::vector<Extent>& all) {
    const extents::Extents more = extents::of(layout::decode_placement(placement));
    all.insert(all.end(), more.begin(), more.end());
    shards_ += more.size();
  }

  // Each of these four returns whether its stage is done.

  bool check_extents() {
    const DeviceId device = cursor().device;
    if (const auto row = db_.get(kDevices, device)) {
      if (!check_partition(device, row->device.blocks - layout::kLabelAreaBlocks, row->free_blocks)) return false;
    } else if (db_.value(kHasExtents, device)) {
      report("device {} has extents, but no record", number(device));
    }
    const DeviceId next = db_.value(kNextDevice, device);
    cursor() = {Stage::extents, next};
    return next <= device;
  }

  bool check_partition(DeviceId device, uint64_t end, uint64_t counted) {
    uint64_t reached = std::max(layout::kLabelAreaBlocks, db_.value(kEndOfExtentBefore, device, cursor().from));
    for (const auto& [extent, state, owner, placement] : db_.rows(kExtentsWithPlacement, device, cursor().from)) {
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
      if (!is_claimed(extent, state, owner, placement)) {
        report("{} are {}, but their owner {} does not claim them", text_of(extent), state,
               platform::to_hex(owner.substr(0, BlobId::kBytes)));
      }
    }
    if (reached < end) report_gap({device, reached, end - reached});
    const uint64_t found = db_.value(kSumFreeBlocks, device);
    if (counted != found) report("device {} counts {} free blocks, but has {}", number(device), counted, found);
    return true;
  }

  void report_gap(const Extent& gap) { report("{} are in no extent", text_of(gap)); }

  bool is_claimed(const Extent& extent, std::string_view state, std::string_view owner, std::string_view placement) {
    if (state == "free") return owner.empty();
    if (state == "reserved") return db_.value(kIsUnendedAndQuarantined, owner).first;
    if (state == "quarantined") return db_.value(kIsUnendedAndQuarantined, owner).second;
    const auto [claims, is_new] = claims_.try_emplace(std::string(state).append(owner));
    if (is_new) {
      try {
        if (placement.empty()) {
          for (const sql::Bytes stored : db_.rows(state == "live" ? kLivePlacement : kRetiredPlacements, owner)) {
            add_extents(stored, claims->second);
          }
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
    for (const auto& [blob, placement] : db_.rows(kPlacementsAfter, cursor().after_blob)) {
      if (!has_room()) return false;
      ++reply_.blobs;
      cursor().after_blob = blob;
      check_placement("live", blob, placement);
    }
    return true;
  }

  bool check_retirements() {
    for (const RetirementRow& row : db_.rows(kRetirementsOnward, cursor().from)) {
      cursor().from = row.ticket;
      if (!has_room()) return false;
      check_placement("retired", row.blob.id, row.placement);
    }
    return true;
  }

  void check_placement(std::string_view state, const BlobId& blob, std::string_view placement) try {
    std::vector<Extent> named;
    add_extents(placement, named);
    for (const Extent& extent : named) named_.push_back({state, blob, extent});
    if (named_.size() >= kExtentsAtOnce) check_named();
  } catch (const layout::FormatError& error) {
    check_named();
    report("the placement of {} blob {} cannot be read: {}", state, blob.hex(), error.what());
  }

  void check_named() {
    for (const Named& one : named_) db_.prefetch(kIsRecorded, one.extent, one.state, one.blob);
    for (const Named& one : std::exchange(named_, {})) {
      if (db_.value(kIsRecorded, one.extent, one.state, one.blob)) continue;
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
    for (const auto& [blob, recorded] : db_.rows(kReferenceCounts, cursor().after_blob, limit))
      counts.push_back({blob, recorded});
    const bool is_last = counts.size() < limit;
    const BlobId last = is_last ? BlobId::from_raw(std::string(BlobId::kBytes, '\xFF')) : counts.back().blob;
    uint64_t unnamed = 0;
    const auto may_name = [&] {
      const bool is_full = reply_.problems.size() >= kProblemsPerPage;
      unnamed += is_full ? 1 : 0;
      return !is_full;
    };
    for (const auto& [blob, row] : db_.rows(kReferencesBetween, cursor().after_blob, last)) {
      const auto count = std::ranges::lower_bound(counts, std::string_view(blob), {}, &Count::raw);
      if (count != counts.end() && count->raw() == blob) {
        ++count->found;
      } else if (may_name()) {
        report("row {} names blob {}, which does not exist", row, platform::to_hex(blob.substr(0, BlobId::kBytes)));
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

  sql::Transaction& db_;
  const size_t max_rows_;
  protocol::CheckReply reply_;
  size_t rows_ = 0;
  size_t shards_ = 0;
  std::vector<Named> named_;                           // By placements, and not yet looked up.
  std::map<std::string, std::vector<Extent>> claims_;  // By state and owner; sorted.
};

}  // namespace

protocol::CheckReply steps::check(sql::Transaction& db, const protocol::CheckRequest& request) try {
  return Page(db, request).run();
} catch (const layout::FormatError& error) {
  return {.cursor = protocol::CheckCursor{Stage::done},
          .problems = {std::string("a row cannot be read: ") + error.what()}};
}

Future<> MaintenanceCatalog::check_free_space() {
  return database_.read([this](sql::Transaction& db) {
    for (const auto& [device, counted] : db.every(kDevices)) {
      if (counted == db.value(kSumFreeBlocks, device.id)) continue;
      database_.note_damage(db.damage(fmt::format("the free space of device {} does not add up", number(device.id))));
    }
  });
}

Future<protocol::CheckReply> MaintenanceCatalog::check(protocol::CheckRequest request) {
  return database_.read([this, request](sql::Transaction& db) {
    protocol::CheckReply page = steps::check(db, request);
    if (!page.problems.empty()) database_.note_damage(db.damage(page.problems.front()));
    // A wrong count of usage endangers no object, so it stops nothing.
    if (page.truncated) return page;
    for (const auto find : {quotas::find_miscounts, caches::find_missing_entries})
      std::ranges::move(find(db, kProblemsPerPage), std::back_inserter(page.problems));
    return page;
  });
}

}  // namespace crowfly::gateway
