#include "analysis/blame/parts.h"

#include <numeric>

namespace railcheck::analysis {
namespace {

// A wide part is still to blame if one in this many of its paths passes, as when a hash spares a few flows.
constexpr size_t kPathsPerException = 20;

// Whether a path with one symptom says nothing about another. What never arrives cannot be found corrupt.
bool hides(Symptom seen, Symptom sought) {
  return seen > sought || (seen < sought && sought == Symptom::corrupt && seen >= Symptom::black_hole);
}

size_t owner(const Port& port, size_t number, Scope scope) {
  switch (scope) {
    case Scope::port:
      return number;
    case Scope::nic:
      return port.physical;
    case Scope::target:
      return port.target;
    case Scope::node:
      return port.node;
    default:
      return port.group;
  }
}

void file_under(std::vector<Indices>& index, size_t a, size_t b, size_t observation) {
  if (a != kNone) index[a].push_back(observation);
  if (b != kNone && b != a) index[b].push_back(observation);
}

}  // namespace

bool within_node(Scope scope) { return scope >= Scope::port && scope <= Scope::node; }

bool covers(const Layout& layout, const Part& part, Path path) {
  const Port& from = layout.ports[path.from];
  const Port& to = layout.ports[path.to];
  switch (part.scope) {
    case Scope::path:
      return path == Path{part.first, part.second} ||
             (part.direction == Direction::both && path == Path{part.second, part.first});
    case Scope::rail:
      return (from.rail == part.first && (part.second == kNone || to.rail == part.second)) ||
             (to.rail == part.first && (part.second == kNone || from.rail == part.second));
    case Scope::fabric:
      return true;
    case Scope::scatter:
      return false;
    default:
      break;
  }
  if (part.scope == Scope::boundary && from.group == to.group) return false;
  const auto holds = [&](const Port& port, size_t number) {
    return (part.first == kNone || owner(port, number, part.scope) == part.first) &&
           (part.second == kNone || port.rail == part.second);
  };
  return (part.direction != Direction::receiving && holds(from, path.from)) ||
         (part.direction != Direction::sending && holds(to, path.to));
}

ObservationIndex::ObservationIndex(const Layout& layout, const std::vector<Observation>& observations)
    : layout_(layout),
      observations_(observations),
      all_(observations.size()),
      by_node_(layout.nodes.size()),
      by_rail_(layout.rails.size()),
      by_group_(layout.groups.size()),
      sharers_(layout.physical_ports),
      node_has_several_(layout.nodes.size()) {
  std::iota(all_.begin(), all_.end(), 0);
  for (const size_t index : all_) {
    const Port& from = layout.ports[observations[index].path.from];
    const Port& to = layout.ports[observations[index].path.to];
    file_under(by_node_, from.node, to.node, index);
    file_under(by_rail_, from.rail, to.rail, index);
    file_under(by_group_, from.group, to.group, index);
  }
  Indices first_target(layout.nodes.size(), kNone);
  for (const Port& port : layout.ports) {
    ++sharers_[port.physical];
    if (first_target[port.node] == kNone) first_target[port.node] = port.target;
    if (first_target[port.node] != port.target) node_has_several_[port.node] = true;
  }
}

std::vector<Part> ObservationIndex::parts_on(Path path) const {
  std::vector<Part> parts;
  add_end(parts, path, path.from, Direction::sending);
  add_end(parts, path, path.to, Direction::receiving);
  const Port& from = layout_.ports[path.from];
  const Port& to = layout_.ports[path.to];
  if (from.group != to.group) {
    parts.push_back({Scope::boundary});
    if (from.rail == to.rail) parts.push_back({Scope::boundary, kNone, from.rail});
  }
  parts.push_back({Scope::rail, from.rail});
  if (from.rail != to.rail) {
    parts.push_back({Scope::rail, to.rail});
    parts.push_back({Scope::rail, std::min(from.rail, to.rail), std::max(from.rail, to.rail)});
  }
  parts.push_back({Scope::fabric});
  return parts;
}

const Indices& ObservationIndex::near(const Part& part, Path on) const {
  if (within_node(part.scope)) {
    const Port& from = layout_.ports[on.from];
    return by_node_[owner(from, on.from, part.scope) == part.first ? from.node : layout_.ports[on.to].node];
  }
  if (part.scope == Scope::rail) return by_rail_[part.first];
  if (part.first != kNone) return by_group_[part.first];
  return part.second != kNone ? by_rail_[part.second] : all_;
}

Indices ObservationIndex::explained_by(const Part& part, Path on, Symptom symptom) const {
  Indices bad;
  size_t good = 0;
  int retests_against = 0;
  const Indices& nearby = near(part, on);
  for (const size_t index : nearby) {
    const Observation& seen = observations_[index];
    if (hides(seen.symptom, symptom) || !covers(layout_, part, seen.path)) continue;
    if (seen.symptom == symptom) {
      bad.push_back(index);
      retests_against -= seen.retested ? 1 : 0;
    } else if (!seen.marginal || symptom != Symptom::slow) {
      if (++good * kPathsPerException > nearby.size()) return {};
      retests_against += seen.retested ? 1 : 0;
    }
  }
  return retests_against <= 0 && good * kPathsPerException <= good + bad.size() ? bad : Indices{};
}

void ObservationIndex::add_end(std::vector<Part>& parts, Path path, size_t end, Direction way) const {
  const Port& port = layout_.ports[end];
  const bool grouped = port.group != kNone && layout_.groups.size() > 1;
  const bool leaves_group = layout_.ports[path.from].group != layout_.ports[path.to].group;
  for (const Direction direction : {way, Direction::both}) {
    if (sharers_[port.physical] > 1) parts.push_back({Scope::port, end, kNone, direction});
    parts.push_back({Scope::nic, port.physical, kNone, direction});
    if (node_has_several_[port.node]) parts.push_back({Scope::target, port.target, kNone, direction});
    parts.push_back({Scope::node, port.node, kNone, direction});
    if (!grouped || !leaves_group) continue;
    parts.push_back({Scope::boundary, port.group, port.rail, direction});
    parts.push_back({Scope::boundary, port.group, kNone, direction});
  }
  if (!grouped) return;
  parts.push_back({Scope::group, port.group, port.rail});
  parts.push_back({Scope::group, port.group});
}

}  // namespace railcheck::analysis
