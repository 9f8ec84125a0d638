#include "gateway/catalog/catalog.h"
#include "gateway/catalog/columns.h"
#include "gateway/catalog/database.h"
#include "gateway/catalog/steps.h"

namespace crowfly::gateway {

Error steps::no_such_bucket(const std::string& name) {
  return {Code::no_such_bucket, "The specified bucket does not exist", {{"BucketName", name}}};
}

layout::BucketId steps::bucket_id(sql::Connection& db, const std::string& name) {
  const uint64_t id = db.number("SELECT id FROM buckets WHERE name = ?", name);
  if (id == 0) throw no_such_bucket(name);
  return layout::BucketId{id};
}

Future<bool> Catalog::create_bucket(std::string name) {
  return database_->write([name = std::move(name)](sql::Connection& db) {
    return db.run("INSERT INTO buckets (name, created_at) VALUES (?, ?) ON CONFLICT DO NOTHING", name, wall_time()) > 0;
  });
}

Future<Bucket> Catalog::find_bucket(std::string name) {
  return database_->read([name = std::move(name)](sql::Connection& db) {
    auto row = db.query("SELECT id, created_at FROM buckets WHERE name = ?", name);
    if (!row.next()) throw steps::no_such_bucket(name);
    return Bucket{row.number<layout::BucketId>(0), name, time_at(row, 1)};
  });
}

Future<std::vector<Bucket>> Catalog::list_buckets(std::string prefix, std::string after, size_t limit) {
  return database_->read([prefix = std::move(prefix), after = std::move(after), limit](sql::Connection& db) {
    std::vector<Bucket> buckets;
    auto row =
        db.query("SELECT id, name, created_at FROM buckets WHERE name >= ? AND name > ? ORDER BY name", prefix, after);
    while (buckets.size() < limit && row.next() && row.view(1).starts_with(prefix)) {
      buckets.push_back({row.number<layout::BucketId>(0), row.string(1), time_at(row, 2)});
    }
    return buckets;
  });
}

Future<> Catalog::delete_bucket(std::string name) {
  return database_->write([name = std::move(name)](sql::Connection& db) {
    const layout::BucketId bucket = steps::bucket_id(db, name);
    if (db.number("SELECT 1 FROM objects WHERE bucket = ? LIMIT 1", bucket) != 0) {
      throw Error(Code::bucket_not_empty, "The bucket you tried to delete is not empty", {{"BucketName", name}});
    }
    Fields uploads;
    for (auto row = db.query("SELECT key, id FROM uploads WHERE bucket = ?", bucket); row.next();) {
      uploads.emplace_back(row.view(0), row.view(1));
    }
    for (const auto& [key, id] : uploads) steps::drop_upload(db, bucket, key, id);
    db.run("DELETE FROM bucket_settings WHERE bucket = ?", bucket);
    db.run("DELETE FROM buckets WHERE id = ?", bucket);
  });
}

std::optional<std::string> steps::get_setting(sql::Connection& db, layout::BucketId bucket, std::string_view name) {
  auto row = db.query("SELECT value FROM bucket_settings WHERE bucket = ? AND name = ?", bucket, name);
  return row.next() ? std::optional(row.string(0)) : std::nullopt;
}

void steps::put_setting(sql::Connection& db, layout::BucketId bucket, std::string_view name,
                        const std::optional<std::string>& value) {
  if (value) {
    db.run("REPLACE INTO bucket_settings (bucket, name, value) VALUES (?, ?, ?)", bucket, name, sql::Bytes{*value});
  } else {
    db.run("DELETE FROM bucket_settings WHERE bucket = ? AND name = ?", bucket, name);
  }
}

Future<std::optional<std::string>> Catalog::get_setting(std::string bucket, std::string name) {
  return database_->read([bucket = std::move(bucket), name = std::move(name)](sql::Connection& db) {
    return steps::get_setting(db, steps::bucket_id(db, bucket), name);
  });
}

Future<> Catalog::put_setting(std::string bucket, std::string name, std::optional<std::string> value) {
  return database_->write(
      [bucket = std::move(bucket), name = std::move(name), value = std::move(value)](sql::Connection& db) {
        steps::put_setting(db, steps::bucket_id(db, bucket), name, value);
      });
}

}  // namespace crowfly::gateway
