#include "gateway/catalog/extents.h"

#include <algorithm>

#include "layout/label.h"

namespace crowfly::gateway::extents {
namespace {

using layout::Extent;

constexpr size_t kMaxExtentsFound = 256;
constexpr const char* kCountFree = "UPDATE devices SET free_blocks = free_blocks + ? WHERE id = ?";

void put(sql::Connection& db, const Extent& extent, Holder holder) {
  db.run(
      "INSERT INTO extents (device, first_block, blocks, state, owner) VALUES (?1, ?2, ?3, ?4, ?5) "
      "ON CONFLICT (device, first_block) DO UPDATE SET blocks = ?3, state = ?4, owner = ?5",
      extent.device, extent.first_block, extent.blocks, holder.state, sql::Bytes{holder.owner});
}

void remove(sql::Connection& db, const Extent& extent) {
  db.gather("DELETE FROM extents WHERE device = ? AND first_block = ?", extent.device, extent.first_block);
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
  db.memo().add(kCountFree, number(device), more_blocks);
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

// The device comes last, so that any move on it drops a rehearsed answer.
sql::Query shortest_free(sql::Connection& db, layout::DeviceId device, uint64_t least_blocks, uint64_t blocks) {
  return db.query(
      "SELECT first_block, blocks FROM extents INDEXED BY free_extents "
      "WHERE state = 'free' AND device = ?3 AND blocks >= ?1 ORDER BY blocks LIMIT ?2",
      least_blocks, std::min(kMaxExtentsFound, blocks / std::max<uint64_t>(1, least_blocks)), device);
}

std::pair<layout::DeviceId, uint64_t> start_of(const Extent& extent) { return {extent.device, extent.first_block}; }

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

std::vector<Extent> deal(sql::Connection& db, const ReservationId& reservation, std::vector<Extent> held,
                         std::vector<Claim> claims) {
  std::ranges::sort(held, {}, start_of);
  std::ranges::sort(claims, {}, [](const Claim& claim) { return start_of(claim.extent); });
  std::vector<Extent> divided;
  std::vector<Extent> left;
  std::vector<std::pair<Extent, Holder>> pieces;
  auto claim = claims.begin();
  for (const Extent& whole : held) {
    uint64_t reached = whole.first_block;
    const auto leave_up_to = [&](uint64_t block) {
      if (block == reached) return;
      left.push_back({whole.device, reached, block - reached});
      if (left.back().blocks < whole.blocks) pieces.emplace_back(left.back(), reserved(reservation));
    };
    for (; claim != claims.end() && start_of(claim->extent) < std::pair(whole.device, whole.end_block()); ++claim) {
      const Extent& taken = claim->extent;
      if (start_of(taken) < std::pair(whole.device, reached) || taken.blocks > whole.end_block() - taken.first_block) {
        throw not_reserved(taken);
      }
      leave_up_to(taken.first_block);
      pieces.emplace_back(taken, live(claim->blob));
      reached = taken.end_block();
    }
    if (reached > whole.first_block) divided.push_back(whole);
    leave_up_to(whole.end_block());
  }
  if (claim != claims.end()) throw not_reserved(claim->extent);

  for (const Extent& whole : divided) remove(db, whole);
  for (const auto& [piece, holder] : pieces) {
    db.gather("INSERT INTO extents (device, first_block, blocks, state, owner) VALUES (?, ?, ?, ?, ?)", piece.device,
              piece.first_block, piece.blocks, holder.state, sql::Bytes{holder.owner});
  }
  return left;
}

int64_t unsettled_free_blocks(sql::Connection& db, layout::DeviceId device) {
  return db.memo().unsettled(kCountFree, number(device));
}

void rehearse_finding(sql::Connection& db, layout::DeviceId device, uint64_t least_blocks, uint64_t blocks) {
  shortest_free(db, device, least_blocks, blocks);
}

std::vector<Extent> find_free(sql::Connection& db, layout::DeviceId device, uint64_t least_blocks, uint64_t blocks) {
  std::vector<Extent> found;
  auto row = shortest_free(db, device, least_blocks, blocks);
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
