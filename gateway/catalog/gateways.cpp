// The gateways that share a catalog. To expel one is always safe: its arenas go to quarantine, and it can neither read
// nor write until it has joined again. So the database's clock may say when.

#include <fmt/core.h>

#include "gateway/catalog/catalog.h"
#include "gateway/catalog/postgres/postgres_database.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {
namespace {

using std::chrono::milliseconds;

enum class State { gone = 0, starting = 1, serving = 2 };  // Stored by number.

// A gateway whose record went while it was only paused would take that for lost commits.
constexpr milliseconds kRecordsKept = std::chrono::days(365);

// Arenas on files have no controller. They are ended by the next start, which has the files' locks.
void expel(sql::Connection& db, uint64_t gateway) {
  for (auto row = db.query("SELECT id FROM arenas WHERE gateway = ?", gateway); row.next();) {
    const auto arena = row.id<ReservationId>(0);
    if (const auto devices = steps::devices_with_controllers(db, arena); !devices.empty())
      steps::end_reservation(db, arena, devices);
  }
  db.run("DELETE FROM arenas WHERE gateway = ?", gateway);
  db.run("UPDATE gateways SET state = ? WHERE id = ?", State::gone, gateway);
  db.run("UPDATE sharing SET labeller = 0 WHERE labeller = ?", gateway);
}

std::vector<std::string> expel_silent(sql::Connection& db, uint64_t own, milliseconds silence) {
  std::vector<std::string> names;
  for (auto row = db.query("SELECT id, name FROM gateways WHERE state > 0 AND id != ? AND seen_at < now_ms() - ?", own,
                           silence.count());
       row.next();) {
    expel(db, row.number(0));
    names.push_back(row.string(1));
  }
  return names;
}

milliseconds agreed_silence(sql::Connection& db) {
  return std::max(kLeastSilence, milliseconds(db.number("SELECT lease_ms FROM sharing")));
}

// Empty if they are the same.
std::string difference(sql::Connection& db, const Terms& terms) {
  auto row = db.query("SELECT lease_ms, keys, has_files FROM sharing");
  row.next();
  if (terms.has_files || row.number<bool>(2)) {
    return "the embedded device and file:// targets can have only one gateway; give each gateway the same NVMe-oF "
           "targets";
  }
  if (row.view(1) != terms.keys) {
    return "it has another root key; give each gateway the same CROWFLY_ROOT_ACCESS_KEY and CROWFLY_ROOT_SECRET_KEY";
  }
  if (milliseconds(row.number(0)) != terms.lease) return fmt::format("theirs is --lease {}ms", row.number(0));
  return "";
}

}  // namespace

std::vector<GatewayStatus> steps::gateways(sql::Connection& db, uint64_t own) {
  std::vector<GatewayStatus> all;
  bool has_leader = false;
  for (auto row = db.query("SELECT name, release, max(0, now_ms() - seen_at), state, id FROM gateways WHERE state > 0 "
                           "ORDER BY lost_devices, joined_at, id");
       row.next();) {
    const bool is_serving = row.number<State>(3) == State::serving;
    all.push_back({row.string(0), row.string(1), std::chrono::milliseconds(row.number(2)),
                   is_serving && !std::exchange(has_leader, true), row.number(4) == own});
  }
  return all;
}

uint64_t steps::live_gateways(sql::Connection& db) {
  return db.number("SELECT count(*) FROM gateways WHERE state > 0 AND seen_at >= now_ms() - ?",
                   agreed_silence(db).count());
}

// It expels nobody: after an outage of the database, all would seem dead to a gateway that has only just come.
void steps::require_no_others(sql::Connection& db, uint64_t gateway, const std::string& refusal) {
  auto row = db.query(
      "SELECT max(seen_at) - (SELECT joined_at FROM gateways WHERE id = ?1) FROM gateways WHERE state = ?2 AND id != "
      "?1",
      gateway, State::serving);
  if (!row.next() || row.is_null(0)) return;
  if (row.number<int64_t>(0) <= 0) throw OthersSilent();
  throw Error(Code::invalid_request, refusal);
}

void steps::expel_all(sql::Connection& db) {
  if (db.number("SELECT has_lost_commits FROM sharing") == 0 && live_gateways(db) > 0) {
    throw Error(Code::invalid_request,
                "gateways are serving from it. Stop them; if they have crashed, wait for one lease");
  }
  db.run("DELETE FROM arenas");
  db.run("UPDATE gateways SET state = ?", State::gone);
  // Far enough to pass any terms that were lost.
  db.run("UPDATE sharing SET has_lost_commits = 0, labeller = 0, terms = terms + 1000, keys = x''");
}

Future<Standing> ClusterCatalog::join(std::string name, std::string release) {
  if (!database_.is_shared()) return ready(Standing{.leads = true});
  return database_.write(
      [gateway = database_.gateway(), name = std::move(name), release = std::move(release)](sql::Connection& db) {
        if (db.number("SELECT has_lost_commits FROM sharing") != 0)
          throw Error(Code::service_unavailable, kLostCommits);
        for (auto row = db.query("SELECT id FROM gateways WHERE state > 0 AND name = ?", name); row.next();)
          expel(db, row.number(0));
        db.run("DELETE FROM gateways WHERE state = ? AND seen_at < now_ms() - ?", State::gone, kRecordsKept.count());
        db.run(
            "INSERT INTO gateways (id, commits, state, joined_at, name, release) VALUES (?1, 0, ?2, now_ms(), ?3, ?4) "
            "ON CONFLICT (id) DO UPDATE SET state = ?2, joined_at = now_ms(), name = ?3, release = ?4",
            gateway, State::starting, name, release);
        return Standing();
      });
}

Task<std::optional<uint64_t>> ClusterCatalog::agree(Terms terms) {
  if (!database_.is_shared()) co_return std::nullopt;
  auto agreed = database_.write([gateway = database_.gateway(), terms = std::move(terms)](sql::Connection& db) {
    if (const std::string differs = difference(db, terms); !differs.empty()) {
      steps::require_no_others(
          db, gateway, "this gateway cannot serve beside the others: " + differs + ". To change that, stop them all");
      db.run(
          "UPDATE sharing SET terms = terms + 1, lease_ms = ?, keys = ?, has_files = ?, epoch = (SELECT epoch + 1 FROM "
          "cluster)",
          terms.lease.count(), sql::Bytes{terms.keys}, terms.has_files);
    }
    if (db.change("UPDATE gateways SET state = ?, joined_at = now_ms() WHERE id = ? AND state > 0", State::serving,
                  gateway) == 0) {
      throw Error(Code::service_unavailable, "this gateway was expelled while it started; start it again");
    }
    return std::pair(db.number("SELECT terms FROM sharing"), db.number("SELECT epoch FROM sharing"));
  });
  const auto [number, epoch] = co_await agreed;
  dynamic_cast<PostgresDatabase&>(database_).witness().bind(number);
  co_return epoch;
}

Future<Standing> ClusterCatalog::beat(Heartbeat heartbeat, bool may_rejoin) {
  if (!database_.is_shared()) return ready(Standing{.leads = true});
  const auto work = [this, heartbeat, may_rejoin](sql::Connection& db) {
    Standing standing{
        db.change("UPDATE gateways SET seen_at = now_ms() WHERE id = ? AND state > 0", database_.gateway()) == 0};
    if (standing.was_expelled) {
      if (!may_rejoin)
        throw Error(Code::service_unavailable, "this gateway was expelled while it started; start it again");
      dynamic_cast<PostgresDatabase&>(database_).note_resync();
      db.run("UPDATE gateways SET state = ?, joined_at = now_ms() WHERE id = ?", State::serving, database_.gateway());
    }
    if (heartbeat.lost_devices)
      db.run("UPDATE gateways SET lost_devices = ? WHERE id = ?", *heartbeat.lost_devices, database_.gateway());
    if (heartbeat.frees_labels) db.run("UPDATE sharing SET labeller = 0 WHERE labeller = ?", database_.gateway());
    if (heartbeat.expels_after.count() > 0) {
      standing.expelled = expel_silent(db, database_.gateway(), std::max(heartbeat.expels_after, agreed_silence(db)));
    }
    standing.leads =
        db.number("SELECT id FROM gateways WHERE state > 0 AND state = ? ORDER BY lost_devices, joined_at, id LIMIT 1",
                  State::serving) == database_.gateway();
    return standing;
  };
  return database_.write(work, Job::Kind::membership);
}

Future<bool> ClusterCatalog::take_labels() {
  if (!database_.is_shared()) return ready(true);
  return database_.write([gateway = database_.gateway()](sql::Connection& db) {
    return db.change(
               "UPDATE sharing SET labeller = ?1 WHERE labeller IN (0, ?1) AND EXISTS (SELECT 1 FROM gateways WHERE id "
               "= ?1 AND state > 0)",
               gateway) > 0;
  });
}

Future<> ClusterCatalog::leave() {
  if (!database_.is_shared()) return ready();
  return database_.write([gateway = database_.gateway()](sql::Connection& db) { expel(db, gateway); },
                         Job::Kind::membership);
}

}  // namespace crowfly::gateway
