#pragma once

// How much a blob must survive, and how that follows from a setting and the hardware.

#include <compare>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "layout/layout.h"

namespace crowfly::layout {

// How segments are made. Small objects, and a pool with devices down or full, get fewer data shards; never less parity.
struct Scheme {
  uint32_t data = kMaxSegmentShards;  // The most data shards.
  uint32_t parity = 0;                // So many drives can be lost,
  uint32_t jbofs = 0;                 // or so many JBOFs.

  size_t most_per_jbof() const { return jbofs == 0 ? kMaxSegmentShards : parity / jbofs; }
  bool survives_as_much_as(const Scheme& other) const { return parity >= other.parity && jbofs >= other.jbofs; }
  // This one if that will do, or else one that survives what either does.
  Scheme raised_to(const Scheme& other) const;
  std::string name() const;  // "none", "copies:3" or "ec:4+2".
  bool operator==(const Scheme&) const = default;
};

// What an operator asks for.
struct Redundancy {
  enum class Kind { automatic, survive, fixed };

  Kind kind = Kind::automatic;
  Scheme asked;  // Its `jbofs` for survive; the rest for fixed.

  // Takes auto, none, copies:N, ec:K+M and survive:N. Throws std::invalid_argument.
  static Redundancy parse(std::string_view text);
  std::string text() const;
};

// The devices that may take shards.
class Pool {
 public:
  struct Member {
    DeviceId id{};
    std::string jbof;
    uint64_t blocks = 0;  // Between its labels.
  };

  explicit Pool(std::vector<Member> members);

  // Each JBOF's devices are spread evenly round it, so that any run of them is spread over the JBOFs.
  const std::vector<Member>& ring() const { return ring_; }
  size_t jbof_at(size_t place) const { return jbof_at_[place]; }  // Counted from 0.
  size_t jbofs() const { return jbofs_; }

  // The most data shards that a segment can have. 0 if it cannot get its parity.
  size_t widest(const Scheme& scheme, const std::set<DeviceId>& avoided = {}) const;
  // Both sets, unless a segment could then not be made; in that case `avoided`.
  std::set<DeviceId> avoiding(const Scheme& scheme, std::set<DeviceId> avoided,
                              const std::set<DeviceId>& shunned) const;
  // Whether a segment is on this pool's devices, and survives what the scheme promises.
  bool protects(const Segment& segment, const Scheme& scheme) const;
  // The devices that one of its shards could move to, its own too, with the scheme still holding for the others.
  std::vector<DeviceId> places_for(const Segment& segment, size_t shard, const Scheme& scheme) const;

  // Throws std::invalid_argument if the devices are too few.
  Scheme scheme_for(const Redundancy& redundancy) const;
  uint64_t usable_bytes(const Scheme& scheme) const;  // For large objects, in segments of full width.
  bool takes_writes_with_a_jbof_down(const Scheme& scheme) const;

 private:
  Scheme surviving(uint32_t jbofs) const;

  std::vector<Member> ring_;
  std::vector<size_t> jbof_at_;
  size_t jbofs_ = 0;
};

}  // namespace crowfly::layout
