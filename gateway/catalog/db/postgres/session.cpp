#include "gateway/catalog/db/postgres/session.h"

#include <spdlog/spdlog.h>

namespace crowfly::gateway {

void Session::use(const std::function<void(sql::Postgres&)>& work) {
  if (db_ && db_->link().is_suspect()) db_.reset();
  for (bool is_old = db_.has_value();; is_old = false) {
    try {
      use_once(work);
      if (outages_.is_away && outages_.is_away.exchange(false)) spdlog::info("the catalog's database is back");
      return;
    } catch (const sql::Away& away) {
      db_.reset();
      if (is_old) continue;
      if (!outages_.is_away.exchange(true)) spdlog::error("the catalog's database is away: {}", away.cause);
      throw;
    }
  }
}

void Session::use_once(const std::function<void(sql::Postgres&)>& work) {
  if (!db_) db_.emplace(url_, patience_, &outages_.silences).link().on_damage(outages_.on_damage);
  sql::Postgres& db = *db_;
  try {
    work(db);
  } catch (const sql::Away&) {
    throw;
  } catch (...) {
    db.roll_back();
    throw;
  }
}

}  // namespace crowfly::gateway
