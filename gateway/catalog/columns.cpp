#include "gateway/catalog/columns.h"

#include <boost/algorithm/string/join.hpp>
#include <boost/algorithm/string/split.hpp>

#include "layout/binary.h"

namespace crowfly::gateway {
namespace {

// 0 for nothing, or else one more than the number.
template <class Number>
void write_optional(layout::BinaryWriter& out, const std::optional<Number>& value) {
  out.number(value ? static_cast<uint64_t>(*value) + 1 : 0);
}

template <class Number>
std::optional<Number> read_optional(layout::BinaryReader& in) {
  const uint64_t stored = in.number();
  return stored == 0 ? std::nullopt : std::optional(static_cast<Number>(stored - 1));
}

WallTime read_time(layout::BinaryReader& in) {
  return WallTime(std::chrono::milliseconds(static_cast<int64_t>(in.number())));
}

RetentionMode read_mode(layout::BinaryReader& in) {
  return static_cast<RetentionMode>(in.number(static_cast<uint64_t>(RetentionMode::compliance)));
}

}  // namespace

std::string encode_fields(const Fields& fields) {
  layout::BinaryWriter out;
  for (const auto& [name, value] : fields) {
    out.string(name);
    out.string(value);
  }
  return out.take();
}

Fields decode_fields(std::string_view stored) {
  Fields fields;
  for (layout::BinaryReader in(stored); !in.at_end();) {
    const std::string_view name = in.string();
    fields.emplace_back(name, in.string());
  }
  return fields;
}

std::string_view decode_storage_class(std::string_view attributes) {
  if (attributes.empty() || !attributes.substr(1).starts_with(kStorageClassHeader)) return kStandardStorageClass;
  layout::BinaryReader in(attributes);
  in.string();
  return in.string();
}

std::string encode_lock(const Lock& lock) {
  if (!lock.is_set()) return {};
  layout::BinaryWriter out;
  write_optional(out, lock.legal_hold);
  out.number(lock.retention ? static_cast<uint64_t>(lock.retention->mode) : 0);
  if (lock.retention) out.number(lock.retention->until.time_since_epoch().count());
  return out.take();
}

Lock decode_lock(std::string_view stored) {
  Lock lock;
  if (stored.empty()) return lock;
  layout::BinaryReader in(stored);
  lock.legal_hold = read_optional<bool>(in);
  if (const RetentionMode mode = read_mode(in); static_cast<int>(mode) != 0) lock.retention = {mode, read_time(in)};
  return lock;
}

std::string encode_default_retention(const std::optional<DefaultRetention>& retention) {
  if (!retention) return {};
  layout::BinaryWriter out;
  out.number(static_cast<uint64_t>(retention->mode));
  out.number(retention->days);
  out.number(retention->years);
  return out.take();
}

std::optional<DefaultRetention> decode_default_retention(std::string_view stored) {
  if (stored.empty()) return std::nullopt;
  layout::BinaryReader in(stored);
  DefaultRetention retention{read_mode(in)};
  retention.days = in.number(UINT32_MAX);
  retention.years = in.number(UINT32_MAX);
  return retention;
}

std::string encode_lifecycle(const LifecycleRules& rules) {
  layout::BinaryWriter all;
  for (const LifecycleRule& rule : rules) {
    layout::BinaryWriter out;
    out.string(rule.id);
    out.number(rule.enabled ? 1 : 0);
    out.number(rule.has_filter ? 1 : 0);
    out.number(rule.prefix ? 1 : 0);
    if (rule.prefix) out.string(*rule.prefix);
    out.string(encode_fields(rule.tags));
    write_optional(out, rule.larger_than);
    write_optional(out, rule.smaller_than);
    out.number(rule.expiry_days);
    out.number(rule.expiry_date ? 1 : 0);
    if (rule.expiry_date) out.number(rule.expiry_date->time_since_epoch().count());
    write_optional(out, rule.removes_lone_markers);
    out.number(rule.noncurrent_days);
    out.number(rule.noncurrent_kept);
    out.number(rule.upload_days);
    if (rule.has_and) out.number(1);
    all.string(out.take());
  }
  return all.take();
}

LifecycleRules decode_lifecycle(std::string_view stored) {
  LifecycleRules rules;
  for (layout::BinaryReader all(stored); !all.at_end();) {
    layout::BinaryReader in(all.string());
    LifecycleRule& rule = rules.emplace_back();
    rule.id = in.string();
    rule.enabled = in.number(1) == 1;
    rule.has_filter = in.number(1) == 1;
    if (in.number(1) == 1) rule.prefix = in.string();
    rule.tags = decode_fields(in.string());
    rule.larger_than = read_optional<uint64_t>(in);
    rule.smaller_than = read_optional<uint64_t>(in);
    rule.expiry_days = in.number(UINT32_MAX);
    if (in.number(1) == 1) rule.expiry_date = read_time(in);
    rule.removes_lone_markers = read_optional<bool>(in);
    rule.noncurrent_days = in.number(UINT32_MAX);
    rule.noncurrent_kept = in.number(UINT32_MAX);
    rule.upload_days = in.number(UINT32_MAX);
    rule.has_and = !in.at_end() && in.number(1) == 1;
  }
  return rules;
}

std::string encode_checksum(const std::optional<ObjectChecksum>& checksum) {
  if (!checksum) return {};
  layout::BinaryWriter out;
  out.number(static_cast<uint64_t>(checksum->value.algorithm));
  out.number(checksum->composite_parts);
  out.string(checksum->value.digest);
  return out.take();
}

std::optional<ObjectChecksum> decode_checksum(std::string_view stored) {
  if (stored.empty()) return std::nullopt;
  layout::BinaryReader in(stored);
  ObjectChecksum checksum;
  checksum.value.algorithm = static_cast<layout::Algorithm>(in.number(UINT8_MAX));
  checksum.composite_parts = in.number(UINT32_MAX);
  checksum.value.digest = in.string();
  return checksum;
}

std::string encode_encryption(const Encryption& encryption) {
  if (!encryption.is_on()) return {};
  layout::BinaryWriter out;
  out.number(static_cast<uint64_t>(encryption.kind));
  out.string(encryption.key_check);
  return out.take();
}

Encryption decode_encryption(std::string_view stored) {
  if (stored.empty()) return {};
  layout::BinaryReader in(stored);
  const auto kind = static_cast<Encryption::Kind>(in.number(static_cast<uint64_t>(Encryption::Kind::customer)));
  return {kind, std::string(in.string())};
}

std::string encode_paths(const std::vector<std::string>& paths) { return boost::algorithm::join(paths, "\n"); }

std::vector<std::string> decode_paths(std::string_view stored) {
  std::vector<std::string> paths;
  if (!stored.empty()) boost::algorithm::split(paths, stored, [](char one) { return one == '\n'; });
  return paths;
}

std::string encode_scheme(const layout::Scheme& scheme) {
  if (scheme.parity == 0) return {};
  layout::BinaryWriter out;
  for (const uint32_t count : {scheme.data, scheme.parity, scheme.jbofs}) out.number(count);
  return out.take();
}

layout::Scheme decode_scheme(std::string_view stored) {
  if (stored.empty()) return {};
  layout::BinaryReader in(stored);
  layout::Scheme scheme;
  scheme.data = in.number(layout::kMaxSegmentShards);
  scheme.parity = in.number(layout::kMaxParityShards);
  scheme.jbofs = in.number(scheme.parity);
  return scheme;
}

}  // namespace crowfly::gateway
