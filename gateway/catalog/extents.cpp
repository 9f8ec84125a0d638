#include "gateway/catalog/extents.h"

#include <algorithm>

#include "layout/label.h"

namespace crowfly::gateway::extents {
namespace {

using layout::Extent;

constexpr size_t kMaxExtentsFound = 256;

void put(sql::Connection& db, const Extent& extent, Holder holder) {
  db.run(
      "INSERT INTO extents (device, first_block, blocks, state, owner) VALUES (?1, ?2, ?3, ?4, ?5) "
      "ON CONFLICT (device, first_block) DO UPDATE SET blocks = ?3, state = ?4, owner = ?5",
      extent.device, extent.first_block, extent.blocks, holder.state, sql::Bytes{holder.owner});
}

void remove(sql::Connection& db, const Extent& extent) {
  db.run("DELETE FROM extents WHERE device = ? AND first_block = ?", extent.device, extent.first_block);
}

// The extent that contains a block, if it is `holder`'s. That is narrowed to the one owner.
std::optional<Extent> at(sql::Connection& db, layout::DeviceId device, uint64_t block, Holder& holder) {
  auto row = db.query(
      "SELECT first_block, blocks, state, owner FROM extents WHERE device = ? AND first_block <= ? "
      "ORDER BY first_block DESC LIMIT 1",
      device, block);
  if (!row.next() || row.view(2) != holder.state) return std::nullopt;
  const size_t owner = holder.owner.find(row.view(3));
  if (owner == std::string_view::npos || owner % ReservationId::kBytes != 0) return std::nullopt;
  holder.owner = holder.owner.substr(owner, row.view(3).size());
  const Extent found{device, row.number(0), row.number(1)};
  return block < found.end_block() ? std::optional(found) : std::nullopt;
}

void count_free(sql::Connection& db, layout::DeviceId device, int64_t more_blocks) {
  db.memo().add("UPDATE devices SET free_blocks = free_blocks + ? WHERE id = ?", number(device), more_blocks);
}

void merge_with_free_neighbours(sql::Connection& db, Extent extent) {
  Holder free = kFree;
  if (const auto after = at(db, extent.device, extent.end_block(), free)) {
    remove(db, *after);
    extent.blocks += after->blocks;
  }
  if (const auto before = at(db, extent.device, extent.first_block - 1, free)) {
    remove(db, extent);
    extent = {extent.device, before->first_block, before->blocks + extent.blocks};
  }
  put(db, extent, kFree);
}

// schema/postgresql has the same as a function, move_extent.
bool move_in_steps(sql::Connection& db, const Extent& extent, Holder from, Holder to) {
  const auto whole = at(db, extent.device, extent.first_block, from);
  if (!whole || extent.end_block() > whole->end_block()) return false;
  if (whole->first_block < extent.first_block) {
    put(db, {extent.device, whole->first_block, extent.first_block - whole->first_block}, from);
  }
  if (extent.end_block() < whole->end_block()) {
    put(db, {extent.device, extent.end_block(), whole->end_block() - extent.end_block()}, from);
  }
  if (to.state == kFree.state) {
    merge_with_free_neighbours(db, extent);
  } else {
    put(db, extent, to);
  }
  return true;
}

}  // namespace

void add_free_device(sql::Connection& db, layout::DeviceId device, uint64_t device_blocks) {
  put(db, {device, layout::kLabelAreaBlocks, device_blocks - 2 * layout::kLabelAreaBlocks}, kFree);
  count_free(db, device, device_blocks - 2 * layout::kLabelAreaBlocks);
}

bool try_move(sql::Connection& db, const Extent& extent, Holder from, Holder to) {
  const bool is_moved = db.is_postgres()
                            ? db.presume("SELECT move_extent(?, ?, ?, ?, ?, ?, ?)", extent.device, extent.first_block,
                                         extent.end_block(), from.state, from.owner, to.state, to.owner)
                            : move_in_steps(db, extent, from, to);
  const auto blocks = static_cast<int64_t>(extent.blocks);
  if (is_moved && from.state == kFree.state) count_free(db, extent.device, -blocks);
  if (is_moved && to.state == kFree.state) count_free(db, extent.device, blocks);
  return is_moved;
}

void move(sql::Connection& db, const Extent& extent, Holder from, Holder to) {
  if (try_move(db, extent, from, to)) return;
  throw Error(Code::internal_error, "The catalog does not have block " + std::to_string(extent.first_block) +
                                        " of device " + std::to_string(number(extent.device)) + " as " +
                                        std::string(from.state) + ".");
}

std::vector<Extent> find_free(sql::Connection& db, layout::DeviceId device, uint64_t least_blocks, uint64_t blocks) {
  std::vector<Extent> found;
  auto row = db.query(
      "SELECT first_block, blocks FROM extents INDEXED BY free_extents "
      "WHERE state = 'free' AND device = ? AND blocks >= ? ORDER BY blocks LIMIT ?",
      device, least_blocks, std::min(kMaxExtentsFound, blocks / std::max<uint64_t>(1, least_blocks)));
  while (blocks >= least_blocks && row.next()) {
    found.push_back({device, row.number(0), std::min(row.number(1), blocks)});
    blocks -= found.back().blocks;
  }
  if (!found.empty()) return found;
  auto longest = db.query(
      "SELECT first_block, blocks FROM extents INDEXED BY free_extents "
      "WHERE state = 'free' AND device = ? ORDER BY blocks DESC LIMIT 1",
      device);
  if (longest.next()) found.push_back({device, longest.number(0), longest.number(1)});
  return found;
}

std::vector<Extent> free_within(sql::Connection& db, const Extent& range) {
  std::vector<Extent> found;
  auto row = db.scan(
      "SELECT first_block, first_block + blocks, state FROM extents WHERE device = ? AND first_block < ? "
      "ORDER BY first_block DESC",
      range.device, range.end_block());
  while (row.next() && row.number(1) > range.first_block) {
    const uint64_t first = std::max(row.number(0), range.first_block);
    if (row.view(2) == kFree.state)
      found.push_back({range.device, first, std::min(row.number(1), range.end_block()) - first});
  }
  return found;
}

std::vector<Extent> reserved_by(sql::Connection& db, const ReservationId& reservation) {
  std::vector<Extent> found;
  auto row =
      db.query("SELECT device, first_block, blocks FROM extents WHERE state = 'reserved' AND owner = ?", reservation);
  while (row.next()) found.push_back({row.number<layout::DeviceId>(0), row.number(1), row.number(2)});
  return found;
}

}  // namespace crowfly::gateway::extents
