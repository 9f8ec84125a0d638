#pragma once

#include <atomic>
#include <optional>

#include "gateway/catalog/db/postgres/postgres.h"

namespace crowfly::gateway {

// What the sessions of one gateway know of their server.
struct Outages {
  std::atomic<bool> is_away = false;  // So that it is logged once.
  sql::Silences silences = 0;
  std::function<void(const CatalogDamaged&)> on_damage;
};

// One thread's connection, made when it is needed and again when it breaks.
class Session {
 public:
  Session(const std::string& url, std::chrono::seconds patience, Outages& outages)
      : url_(url), patience_(patience), outages_(outages) {}

  // Calls `work`, and again on a new connection if an old one turns out to have broken. If it throws, its transaction
  // has ended.
  void use(const std::function<void(sql::Postgres&)>& work);

 private:
  void use_once(const std::function<void(sql::Postgres&)>& work);

  const std::string& url_;
  const std::chrono::seconds patience_;
  Outages& outages_;
  std::optional<sql::Postgres> db_;
};

}  // namespace crowfly::gateway
