#pragma once

// The parts of a fabric that can be blamed, and what the paths through each say about it.

#include <vector>

#include "analysis/grading/judge.h"
#include "analysis/grading/layout.h"

namespace railcheck::analysis {

// Narrowest first. What a Part's `first` and `second` hold:
//   path      two ports
//   port      one target's use of a NIC that several share
//   nic       a physical port
//   target    one of several on its node
//   node      a node
//   boundary  what leaves or enters a group (kNone: any group), on one rail (kNone: on all)
//   group     whatever touches a group, on one rail (kNone: on all)
//   rail      a rail; or what passes between it and a second one
//   scatter   a count: of paths that are too many to list, and have no part in common
RAILCHECK_ENUM(Scope, path, port, nic, target, node, boundary, group, rail, fabric, scatter);

RAILCHECK_ENUM(Direction, receiving, sending, both);

struct Part {
  Scope scope = Scope::fabric;
  size_t first = kNone;
  size_t second = kNone;
  Direction direction = Direction::both;
  auto operator<=>(const Part&) const = default;
};

// What is known of one path, after any retests.
struct Observation {
  Path path;
  Symptom symptom = Symptom::none;
  bool marginal = false;
  bool retested = false;  // alone, so that load played no part
  double share = 1;       // of the expected bandwidth, if it is slow
};

bool within_node(Scope scope);
bool covers(const Layout& layout, const Part& part, Path path);

using Indices = std::vector<size_t>;

// The observations, indexed by where they are.
class ObservationIndex {
 public:
  ObservationIndex(const Layout& layout, const std::vector<Observation>& observations);

  // Every part that lies on a path, but for the path itself.
  std::vector<Part> parts_on(Path path) const;
  // A superset of the observations that a part covers. `on` is any path through it.
  const Indices& near(const Part& part, Path on) const;
  // The paths with `symptom` that a part would explain; none if its other paths speak against it.
  Indices explained_by(const Part& part, Path on, Symptom symptom) const;

 private:
  void add_end(std::vector<Part>& parts, Path path, size_t end, Direction way) const;

  const Layout& layout_;
  const std::vector<Observation>& observations_;
  Indices all_;
  std::vector<Indices> by_node_;
  std::vector<Indices> by_rail_;
  std::vector<Indices> by_group_;
  Indices sharers_;
  std::vector<bool> node_has_several_;
};

}  // namespace railcheck::analysis
