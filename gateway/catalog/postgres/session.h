#pragma once

#include <atomic>
#include <optional>

#include "gateway/catalog/postgres/postgres.h"

namespace crowfly::gateway {

// One thread's connection, made when it is needed and again when it breaks.
class Session {
 public:
  // `is_away` is shared, so that an outage is logged once.
  Session(const std::string& url, std::chrono::seconds patience, std::atomic<bool>& is_away)
      : url_(url), patience_(patience), is_away_(is_away) {}

  // Calls `work`, and again on a new connection if an old one turns out to have broken. If it throws, its transaction
  // has ended.
  void use(const std::function<void(sql::Postgres&)>& work);

 private:
  void use_once(const std::function<void(sql::Postgres&)>& work);

  const std::string& url_;
  const std::chrono::seconds patience_;
  std::atomic<bool>& is_away_;
  std::optional<sql::Postgres> db_;
};

}  // namespace crowfly::gateway
