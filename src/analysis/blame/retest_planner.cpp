#include "analysis/blame/retest_planner.h"

#include <set>

namespace railcheck::analysis {
namespace {

constexpr int kMostRetestsOfCause = 9;
constexpr int kSharedSlowdownsToClear = 3;
constexpr size_t kSpreadOfWideCause = 3;
constexpr int kRetestsOfCorruption = 2;

bool is_figure(Symptom symptom) { return symptom == Symptom::slow || symptom == Symptom::late; }

// The NICs and directions through which paths pass a part that lies within one node.
struct Facets {
  std::set<size_t> nics;
  std::set<Direction> ways;

  void add(const Layout& layout, const Part& part, Path path) {
    if (part.scope == Scope::path || part.scope > Scope::node || !covers(layout, part, path)) return;
    const bool sends = part.direction != Direction::receiving &&
                       covers(layout, {part.scope, part.first, part.second, Direction::sending}, path);
    nics.insert(layout.ports[sends ? path.from : path.to].physical);
    ways.insert(sends ? Direction::sending : Direction::receiving);
  }

  // How many of them a path would add.
  int novelty(const Layout& layout, const Part& part, Path path) const {
    Facets more = *this;
    more.add(layout, part, path);
    return static_cast<int>(more.nics.size() + more.ways.size() - nics.size() - ways.size());
  }
};

}  // namespace

// Which ports have shown that they can send, and receive.
struct RetestPlanner::Health {
  const std::vector<bool>& usable;
  std::vector<bool> sends;
  std::vector<bool> receives;

  bool reaches(Path path) const { return usable[path.from] && usable[path.to]; }
  int healthy_ends(Path path) const { return (sends[path.from] ? 1 : 0) + (receives[path.to] ? 1 : 0); }
};

size_t RetestPlanner::observation_of(Path path) {
  const auto [entry, is_new] = index_.try_emplace(path, observations_.size());
  if (is_new) {
    observations_.push_back({path});
    histories_.emplace_back();
  }
  return entry->second;
}

void RetestPlanner::observe(size_t index, const Trial& trial) {
  const Sample& worst = *trial.worst();
  Observation& seen = observations_[index];
  seen.symptom = worst.grade.symptom;
  seen.marginal = worst.grade.marginal;
  seen.share =
      seen.symptom == Symptom::slow && worst.grade.expected ? *worst.figure() / *worst.grade.expected : 1;
  histories_[index].decisive = &trial;
  causes_.reset();
}

void RetestPlanner::add(const Trial& trial) {
  if (trial.worst() == nullptr) return;
  const size_t index = observation_of(trial.path);
  histories_[index].trials.push_back(&trial);
  observe(index, trial);
}

void RetestPlanner::add_retest(const Trial& trial, const std::vector<const Trial*>& references) {
  const Sample* worst = trial.worst();
  if (worst == nullptr && !index_.contains(trial.path)) return;
  const size_t index = observation_of(trial.path);
  History& history = histories_[index];
  ++history.retests;
  if (worst == nullptr) return;
  history.trials.push_back(&trial);

  const Symptom before = observations_[index].symptom;
  const Symptom now = worst->grade.symptom;
  if (before == Symptom::corrupt && now != before) return;  // wrong bytes are never noise
  // A retest that broke off may not have come to the measurement that failed.
  const auto is_missing = [](const Sample& sample) { return !sample.informative(); };
  if (now < before && find_where(trial.samples, is_missing) != nullptr) return;

  const auto is_as_slow = [&](const Trial* reference) {
    return judge_.alike(trial.path, reference->path) && reference->path.from != trial.path.from &&
           reference->path.to != trial.path.to &&
           find_where(reference->samples, [&](const Sample& sample) {
             return sample.series == worst->series && judge_.keeps_up(*worst, sample);
           }) != nullptr;
  };
  if (is_figure(now) && worst->grade.by_peers && find_where(references, is_as_slow) != nullptr) {
    ++history.shared_slowdowns;
  } else if (now != Symptom::none) {
    history.confirmations = now == before ? history.confirmations + 1 : 1;
  }
  if (now < before) history.outlived = std::max(history.outlived, before);
  observations_[index].retested = true;
  observe(index, trial);
}

void RetestPlanner::forget(const std::function<bool(Path)>& is_explained) {
  size_t kept = 0;
  index_.clear();
  for (size_t index = 0; index < observations_.size(); ++index) {
    const Observation seen = observations_[index];
    if (seen.symptom != Symptom::corrupt && is_explained(seen.path)) {
      if (seen.symptom != Symptom::none) continue;
      histories_[index].outlived = Symptom::none;
    }
    index_[seen.path] = kept;
    observations_[kept] = seen;
    std::swap(histories_[kept++], histories_[index]);
  }
  observations_.resize(kept);
  histories_.resize(kept);
  causes_.reset();
}

Symptom RetestPlanner::symptom_on(Path path) const {
  const auto found = index_.find(path);
  return found == index_.end() ? Symptom::none : observations_[found->second].symptom;
}

int RetestPlanner::sum(const Cause& cause, int History::* count) const {
  int total = 0;
  for (const size_t index : cause.observations) total += histories_[index].*count;
  return total;
}

// Load can slow any path, so a slow cause must show alone in each way that it claims: sending and receiving,
// and on more than one NIC of a node.
bool RetestPlanner::confirmed(const Cause& cause) const {
  if (cause.symptom == Symptom::corrupt) return true;
  const int confirmations = sum(cause, &History::confirmations);
  if (!is_figure(cause.symptom)) return confirmations > 0;
  if (confirmations < (decisive_sample(cause.observations.front()).grade.by_peers ? 3 : 2)) return false;
  Facets claimed;
  Facets shown;
  for (const size_t index : cause.observations) {
    const Observation& seen = observations_[index];
    if (seen.symptom != cause.symptom) continue;
    claimed.add(layout_, cause.part, seen.path);
    if (histories_[index].confirmations > 0) shown.add(layout_, cause.part, seen.path);
  }
  return shown.ways == claimed.ways && shown.nics.size() >= std::min<size_t>(claimed.nics.size(), 2);
}

const std::vector<Cause>& RetestPlanner::causes() {
  if (causes_) return *causes_;
  causes_ = find_causes(layout_, observations_);
  // If healthy paths keep being as slow, it is the machines that are busy.
  std::erase_if(*causes_, [&](const Cause& cause) {
    if (!is_figure(cause.symptom) || confirmed(cause) ||
        sum(cause, &History::shared_slowdowns) < kSharedSlowdownsToClear)
      return false;
    for (const size_t index : cause.observations) {
      histories_[index].outlived = std::max(histories_[index].outlived, observations_[index].symptom);
      observations_[index].symptom = Symptom::none;
    }
    return true;
  });
  return *causes_;
}

// A path that gave no figures is visited afresh; of one that did, only the bad ones are taken again.
std::vector<Series> RetestPlanner::series_to_repeat(size_t observation) const {
  if (!is_figure(observations_[observation].symptom)) return series_;
  std::vector<Series> series;
  for (const Sample& sample : histories_[observation].decisive->samples) {
    if (sample.grade.symptom != Symptom::none) series.push_back(sample.series);
  }
  return series;
}

// Those that show the cause from a new side first, then those with a healthy partner, and each in turn.
void RetestPlanner::plan_repeats(const Cause& cause, const Health& health, Retests& retests) const {
  Facets shown;
  for (const size_t index : cause.observations) {
    if (histories_[index].confirmations > 0) shown.add(layout_, cause.part, observations_[index].path);
  }
  std::vector<std::tuple<bool, int, int, int, size_t>> choices;
  for (const size_t index : cause.observations) {
    const Observation& seen = observations_[index];
    if (!health.reaches(seen.path)) continue;
    const bool typical = seen.symptom == cause.symptom && covers(layout_, cause.part, seen.path);
    choices.emplace_back(!typical, -shown.novelty(layout_, cause.part, seen.path),
                         -health.healthy_ends(seen.path), histories_[index].retests, index);
  }
  std::sort(choices.begin(), choices.end());

  size_t left = cause.part.scope > Scope::node ? kSpreadOfWideCause : 1;
  std::set<size_t> busy_nodes;
  for (const auto& choice : choices) {
    const size_t index = std::get<4>(choice);
    const Path path = observations_[index].path;
    const size_t from = layout_.ports[path.from].node;
    const size_t to = layout_.ports[path.to].node;
    if (busy_nodes.contains(from) || busy_nodes.contains(to)) continue;
    busy_nodes.insert({from, to});
    retests.suspects[path] = series_to_repeat(index);
    if (--left == 0) return;
  }
}

// One bad path and one hash collision would outvote a NIC's good path, so each figure must show again.
void RetestPlanner::plan_unproven(const Cause& cause, const Health& health, Retests& retests) const {
  for (const size_t index : cause.observations) {
    const Observation& seen = observations_[index];
    if (is_figure(seen.symptom) && histories_[index].retests == 0 && health.reaches(seen.path))
      retests.suspects[seen.path] = series_to_repeat(index);
  }
}

// An end that has passed with nobody meets someone new, and healthy if possible.
void RetestPlanner::plan_new_partners(const Cause& cause, const Health& health, Retests& retests) const {
  const size_t index =
      cause.observations[static_cast<size_t>(sum(cause, &History::retests)) % cause.observations.size()];
  const Path bad = observations_[index].path;
  if (layout_.crosses_rails(bad)) return;
  for (const bool sender : {true, false}) {
    const size_t end = sender ? bad.from : bad.to;
    if (cause.symptom != Symptom::corrupt && (sender ? health.sends : health.receives)[end]) continue;
    std::optional<Path> best;
    for (size_t other = 0; other < layout_.ports.size(); ++other) {
      const Path path = sender ? Path{end, other} : Path{other, end};
      if (layout_.crosses_rails(path) || !layout_.leaves_node(path) || !health.reaches(path) ||
          index_.contains(path))
        continue;
      if (!best || health.healthy_ends(path) > health.healthy_ends(*best)) best = path;
    }
    if (best) retests.suspects[*best] = series_to_repeat(index);
  }
}

// A short measurement can slip between two losses, so the ends of a lossy path try another partner again.
void RetestPlanner::plan_second_looks(const Cause& cause, const Health& health, Retests& retests) const {
  const size_t lossy = cause.observations.front();
  const Path bad = observations_[lossy].path;
  for (const size_t Path::* end : {&Path::from, &Path::to}) {
    const auto shares_end = [&](const Observation& seen) {
      return seen.symptom == Symptom::none && seen.path.*end == bad.*end;
    };
    if (find_where(observations_,
                   [&](const Observation& seen) { return shares_end(seen) && seen.retested; }) != nullptr)
      continue;
    const Observation* other = find_where(observations_, shares_end);
    if (other != nullptr && health.reaches(other->path))
      retests.suspects[other->path] = series_to_repeat(lossy);
  }
}

// One for each kind of path, on other nodes than the suspects' where the fleet allows.
void RetestPlanner::plan_references(const Health& health, Retests& retests) const {
  std::set<size_t> busy_nodes;
  for (const auto& [path, series] : retests.suspects) {
    busy_nodes.insert({layout_.ports[path.from].node, layout_.ports[path.to].node});
  }
  const auto overlap = [&](Path path) {
    return busy_nodes.count(layout_.ports[path.from].node) + busy_nodes.count(layout_.ports[path.to].node);
  };
  for (const auto& [suspect, series] : retests.suspects) {
    const auto known = index_.find(suspect);
    if (known == index_.end() || !decisive_sample(known->second).grade.by_peers) continue;
    const auto serves = [&, bad = suspect](Path path) {
      return judge_.alike(bad, path) && path.from != bad.from && path.to != bad.to &&
             !retests.suspects.contains(path);
    };
    std::optional<Path> best;
    for (const auto& [path, unused] : retests.references) {
      if (serves(path)) best = path;
    }
    const bool chosen = best.has_value();
    for (size_t index = 0; !chosen && index < observations_.size(); ++index) {
      const Path path = observations_[index].path;
      if (observations_[index].symptom != Symptom::none || !health.reaches(path) || !serves(path)) continue;
      if (!best || overlap(path) < overlap(*best)) best = path;
    }
    if (!best) continue;
    for (const Series& one : series) add_unique(retests.references[*best], one);
  }
}

Retests RetestPlanner::next_retests(const std::vector<bool>& usable) {
  const std::vector<Cause>& found = causes();
  Health health{usable, std::vector<bool>(usable.size()), std::vector<bool>(usable.size())};
  for (const Observation& seen : observations_) {
    if (seen.symptom == Symptom::none) health.sends[seen.path.from] = health.receives[seen.path.to] = true;
  }
  Retests retests;
  for (const Cause& cause : found) {
    if (cause.erratic) plan_unproven(cause, health, retests);
    const int so_far = sum(cause, &History::retests);
    const bool corrupt = cause.symptom == Symptom::corrupt;
    if (so_far >= (corrupt ? kRetestsOfCorruption : kMostRetestsOfCause)) continue;
    if (!confirmed(cause) || (corrupt && !cause.alternatives.empty())) plan_repeats(cause, health, retests);
    if (!cause.alternatives.empty()) plan_new_partners(cause, health, retests);
    if (cause.part.scope == Scope::path && decisive_sample(cause.observations.front()).grade.lossy) {
      plan_second_looks(cause, health, retests);
    }
  }
  plan_references(health, retests);
  return retests;
}

}  // namespace railcheck::analysis
