#include "analysis/blame/blame.h"

#include <queue>

#include "base/statistics.h"

namespace railcheck::analysis {
namespace {

// Inside a slow rail or fabric, a narrower part stands out if it is this much slower again.
constexpr double kSlowerStill = 0.8;

// Orders parts from the narrowest; equal for two that differ only in which NIC, node or group they are.
auto breadth(const Part& part) { return std::tuple(part.scope, part.first == kNone, part.second == kNone); }

bool same_thing(const Part& a, const Part& b) {
  return a.scope == b.scope && a.first == b.first && a.second == b.second;
}

class Search {
 public:
  Search(const Layout& layout, const std::vector<Observation>& observations)
      : layout_(layout),
        observations_(observations),
        evidence_(layout, observations),
        explained_(observations.size()) {}

  std::vector<Cause> run() {
    for (size_t index = 0; index < observations_.size(); ++index) {
      if (observations_[index].symptom != Symptom::none) bad_.push_back(index);
    }
    for (const Symptom symptom :
         {Symptom::corrupt, Symptom::dead, Symptom::black_hole, Symptom::slow, Symptom::late}) {
      blame_whole_parts(symptom);
    }
    add_to_blamed_nics();
    blame_erratic_nics();
    add_to_blamed_nics();
    blame_paths();
    std::stable_sort(causes_.begin(), causes_.end(),
                     [](const Cause& a, const Cause& b) { return a.symptom > b.symptom; });
    return std::move(causes_);
  }

 private:
  using Candidates = std::map<Part, Indices>;

  Indices unexplained(const Indices& indices) const {
    return filtered(indices, [&](size_t index) { return !explained_[index]; });
  }

  // One pair of NICs that fails says nothing of which of them is at fault.
  bool several_pairs(const Indices& indices) const {
    const auto pair_of = [&](size_t index) {
      const size_t from = layout_.ports[observations_[index].path.from].physical;
      const size_t to = layout_.ports[observations_[index].path.to].physical;
      return std::pair(std::min(from, to), std::max(from, to));
    };
    return any_of(indices, [&](size_t index) { return pair_of(index) != pair_of(indices.front()); });
  }

  // The parts that would explain all of `indices`, narrowest first, each in its narrowest direction.
  std::vector<Part> explanations(const Indices& indices, Symptom symptom) {
    const Candidates& candidates = candidates_[symptom];
    std::vector<Part> parts = evidence_.parts_on(observations_[indices.front()].path);
    std::erase_if(parts, [&](const Part& part) {
      const auto found = candidates.find(part);
      return found == candidates.end() ||
             !std::includes(found->second.begin(), found->second.end(), indices.begin(), indices.end());
    });
    sort_by(parts, [](const Part& part) { return std::pair(breadth(part), part); });
    parts.erase(std::unique(parts.begin(), parts.end(), same_thing), parts.end());
    return parts;
  }

  void blame(Cause cause) {
    for (const size_t index : cause.observations) explained_[index] = true;
    causes_.push_back(std::move(cause));
  }

  // Of twins, such as the two nodes of a pair, neither is named while some other part will do.
  void blame_narrowest(Indices indices, Symptom symptom) {
    std::vector<Part> parts = explanations(indices, symptom);
    auto chosen = std::ranges::find_if(parts, [&](const Part& part) {
      return count_where(parts, [&](const Part& other) { return breadth(other) == breadth(part); }) == 1;
    });
    if (chosen == parts.end()) chosen = parts.begin();
    const Part part = *chosen;
    parts.erase(chosen);
    blame({part, symptom, std::move(indices), std::move(parts)});
  }

  // Greedy set cover. A part's gain only falls, so it is counted again only when it comes to the top.
  void blame_whole_parts(Symptom symptom) {
    Candidates& candidates = candidates_[symptom];
    std::priority_queue<std::pair<size_t, Part>> queue;
    for (const size_t index : bad_) {
      if (observations_[index].symptom != symptom) continue;
      for (const Part& part : evidence_.parts_on(observations_[index].path)) {
        const auto [entry, is_new] = candidates.try_emplace(part);
        if (!is_new) continue;
        entry->second = evidence_.explained_by(part, observations_[index].path, symptom);
        if (entry->second.size() > 1) queue.emplace(entry->second.size(), part);
      }
    }
    while (!queue.empty()) {
      const auto [gain, part] = queue.top();
      queue.pop();
      Indices left = unexplained(candidates[part]);
      if (!several_pairs(left)) continue;
      if (left.size() < gain) {
        queue.emplace(left.size(), part);
      } else {
        blame_narrowest(std::move(left), symptom);
      }
    }
  }

  // A NIC that loses packets as it sends also loses some acknowledgements: one fault, so one cause.
  void add_to_blamed_nics() {
    std::map<Part, size_t> blamed;  // either way round, to the first cause that names it
    std::vector<Cause> kept;
    const auto absorbs = [&](const Part& part, Symptom symptom) -> Cause* {
      const auto found = blamed.find(part);
      return found == blamed.end() || symptom == Symptom::corrupt ? nullptr : &kept[found->second];
    };
    for (Cause& cause : causes_) {
      const Part either_way{cause.part.scope, cause.part.first, cause.part.second};
      if (Cause* earlier = absorbs(either_way, cause.symptom)) {
        append(earlier->observations, std::move(cause.observations));
        continue;
      }
      if (within_node(cause.part.scope) && cause.symptom >= Symptom::slow) blamed[either_way] = kept.size();
      kept.push_back(std::move(cause));
    }
    for (const size_t index : unexplained(bad_)) {
      for (const Part& part : evidence_.parts_on(observations_[index].path)) {
        Cause* cause = explained_[index] ? nullptr : absorbs(part, observations_[index].symptom);
        if (cause == nullptr) continue;
        cause->observations.push_back(index);
        explained_[index] = true;
      }
    }
    causes_ = std::move(kept);
  }

  // A NIC that fails with most partners, though not with all or not in one way. Corruption is rare even on a
  // bad NIC, so two partners are enough for that.
  void blame_erratic_nics() {
    for (const size_t index : bad_) {
      const Path path = observations_[index].path;
      if (!explained_[index]) blame_if_erratic({Scope::nic, layout_.ports[path.to].physical}, path);
      if (!explained_[index]) blame_if_erratic({Scope::nic, layout_.ports[path.from].physical}, path);
    }
  }

  void blame_if_erratic(Part nic, Path on) {
    Cause best;
    for (const Direction direction : {Direction::receiving, Direction::sending, Direction::both}) {
      nic.direction = direction;
      Cause cause{.part = nic, .erratic = true};
      size_t good = 0;
      size_t corrupt = 0;
      for (const size_t index : evidence_.near(nic, on)) {
        const Observation& seen = observations_[index];
        if (explained_[index] || !covers(layout_, nic, seen.path)) continue;
        if (seen.symptom == Symptom::none) {
          ++good;
          continue;
        }
        cause.observations.push_back(index);
        cause.symptom = std::max(cause.symptom, seen.symptom);
        corrupt += seen.symptom == Symptom::corrupt ? 1 : 0;
      }
      if (several_pairs(cause.observations) && (cause.observations.size() > good || corrupt > 1) &&
          cause.observations.size() > best.observations.size()) {
        best = std::move(cause);
      }
    }
    if (!best.observations.empty()) blame(std::move(best));
  }

  void blame_paths() {
    std::map<Path, Indices> pairs;
    for (const size_t index : unexplained(bad_)) {
      const Path path = observations_[index].path;
      pairs[std::min(path, path.reversed())].push_back(index);
    }
    for (auto& [pair, indices] : pairs) {
      const Symptom symptom =
          std::max(observations_[indices.front()].symptom, observations_[indices.back()].symptom);
      Indices worst = indices;
      std::erase_if(worst, [&](size_t index) { return observations_[index].symptom != symptom; });
      const Path path = worst.size() > 1 ? pair : observations_[worst.front()].path;
      const Direction direction = worst.size() > 1 ? Direction::both : Direction::sending;
      std::vector<Part> alternatives = explanations(worst, symptom);
      if (symptom == Symptom::corrupt && alternatives.empty()) {
        alternatives = {{Scope::nic, layout_.ports[path.from].physical},
                        {Scope::nic, layout_.ports[path.to].physical}};
      }
      blame({{Scope::path, path.from, path.to, direction},
             symptom,
             std::move(indices),
             std::move(alternatives)});
    }
  }

  const Layout& layout_;
  const std::vector<Observation>& observations_;
  ObservationIndex evidence_;
  Indices bad_;
  std::vector<bool> explained_;
  std::map<Symptom, Candidates> candidates_;
  std::vector<Cause> causes_;
};

// Takes out of a wide, slow cause the narrower parts that are much slower than the rest of it. Paths that
// pass one of the `other` slow causes as well have their explanation.
std::vector<Cause> split_off_slower(const Layout& layout, const std::vector<Observation>& observations,
                                    const std::vector<Part>& others, Cause& wide) {
  const auto shares = transformed(wide.observations, [&](size_t index) { return observations[index].share; });
  const double limit = median(shares) * kSlowerStill;
  if (*std::min_element(shares.begin(), shares.end()) >= limit) return {};

  std::vector<Observation> relative = observations;
  for (Observation& seen : relative) {
    if (seen.symptom <= Symptom::slow) seen = {.path = seen.path, .marginal = seen.symptom == Symptom::slow};
  }
  for (const size_t index : wide.observations) {
    Observation& seen = relative[index];
    const auto explains = [&](const Part& other) {
      return other != wide.part && covers(layout, other, seen.path);
    };
    if (any_of(others, explains)) continue;
    seen.marginal = false;
    if (observations[index].share < limit) seen.symptom = Symptom::slow;
  }
  std::vector<Cause> slower = Search(layout, relative).run();
  std::erase_if(slower, [&](const Cause& cause) {
    return cause.symptom != Symptom::slow || cause.part.scope >= wide.part.scope;
  });
  for (Cause& cause : slower) {
    std::erase_if(cause.observations, [&](size_t index) { return relative[index].symptom != Symptom::slow; });
    std::erase_if(wide.observations, [&](size_t index) { return has(cause.observations, index); });
  }
  return slower;
}

}  // namespace

std::vector<Cause> find_causes(const Layout& layout, const std::vector<Observation>& observations) {
  std::vector<Cause> found = Search(layout, observations).run();
  std::vector<Part> slow_parts;
  for (const Cause& cause : found) {
    if (cause.symptom == Symptom::slow && cause.part.scope != Scope::path) slow_parts.push_back(cause.part);
  }
  std::vector<Cause> causes;
  for (Cause& cause : found) {
    const bool wide_and_slow = cause.symptom == Symptom::slow && cause.part.scope > Scope::node;
    if (wide_and_slow) append(causes, split_off_slower(layout, observations, slow_parts, cause));
    causes.push_back(std::move(cause));
  }
  return causes;
}

}  // namespace railcheck::analysis
