#include <map>
#include <set>

#include "analysis/blame/plan.h"

namespace railcheck::analysis {
namespace {

// What each port or node does in each round; 0 for nothing.
class Timetable {
 public:
  size_t at(size_t who, size_t round) const {
    const auto found = duties_.find(who);
    return found == duties_.end() || round >= found->second.size() ? 0 : found->second[round];
  }

  void book(size_t who, size_t round, size_t duty) {
    std::vector<size_t>& duties = duties_[who];
    if (duties.size() <= round) duties.resize(round + 1);
    duties[round] = duty;
  }

 private:
  std::map<size_t, std::vector<size_t>> duties_;
};

// Each path goes into the first round that has room for it.
std::vector<Round> pack(const Layout& layout, const Paths& paths, Exclusive exclusive) {
  std::vector<Round> rounds;
  Timetable ports;
  Timetable nodes;
  for (const Path path : paths) {
    const Port& from = layout.ports[path.from];
    const Port& to = layout.ports[path.to];
    const size_t pairing = 1 + from.node * layout.nodes.size() + to.node;
    const auto has_room = [&](const Port& end, size_t round) {
      if (ports.at(end.physical, round) != 0) return false;
      if (exclusive == Exclusive::port) return true;
      const size_t duty = nodes.at(end.node, round);
      return duty == 0 || (exclusive == Exclusive::node_pair && duty == pairing);
    };
    size_t round = 0;
    while (!has_room(from, round) || !has_room(to, round)) ++round;
    if (round == rounds.size()) rounds.emplace_back();
    rounds[round].push_back(path);
    for (const Port* end : {&from, &to}) {
      ports.book(end->physical, round, pairing);
      if (exclusive != Exclusive::port) nodes.book(end->node, round, pairing);
    }
  }
  return rounds;
}

// For each target, the paths that it still has with each other target.
using Pending = std::map<size_t, std::map<size_t, std::vector<size_t>>>;

// Grows from the first target that has work left, always by the one that brings the most work with it.
std::set<size_t> next_cohort(const Pending& pending, size_t most_targets) {
  std::set<size_t> cohort;
  std::map<size_t, size_t> gains;
  auto outsider = pending.begin();
  while (cohort.size() < most_targets) {
    while (outsider != pending.end() && cohort.contains(outsider->first)) ++outsider;
    if (outsider == pending.end()) break;
    const auto best = std::max_element(gains.begin(), gains.end(),
                                       [](const auto& a, const auto& b) { return a.second < b.second; });
    const size_t target = best == gains.end() ? outsider->first : best->first;
    cohort.insert(target);
    gains.erase(target);
    for (const auto& [other, paths] : pending.at(target)) {
      if (!cohort.contains(other)) gains[other] += paths.size();
    }
  }
  return cohort;
}

// Removes the paths that lie within a cohort, and returns their numbers.
std::set<size_t> take_paths(Pending& pending, const std::set<size_t>& cohort) {
  std::set<size_t> taken;
  for (const size_t target : cohort) {
    std::erase_if(pending[target], [&](const auto& entry) {
      if (!cohort.contains(entry.first)) return false;
      taken.insert(entry.second.begin(), entry.second.end());
      return true;
    });
    if (pending[target].empty()) pending.erase(target);
  }
  return taken;
}

}  // namespace

std::vector<Round> schedule(const Layout& layout, const Paths& paths, size_t most_targets,
                            Exclusive exclusive) {
  if (layout.targets.size() <= most_targets) return pack(layout, paths, exclusive);
  Pending pending;
  for (size_t index = 0; index < paths.size(); ++index) {
    const size_t from = layout.ports[paths[index].from].target;
    const size_t to = layout.ports[paths[index].to].target;
    pending[from][to].push_back(index);
    if (from != to) pending[to][from].push_back(index);
  }
  std::vector<Round> rounds;
  while (!pending.empty()) {
    Paths within;
    for (const size_t index : take_paths(pending, next_cohort(pending, std::max<size_t>(most_targets, 2)))) {
      within.push_back(paths[index]);
    }
    append(rounds, pack(layout, within, exclusive));
  }
  return rounds;
}

}  // namespace railcheck::analysis
