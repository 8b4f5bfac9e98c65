#include "analysis/blame/one_way.h"

namespace railcheck::analysis {
namespace {

enum class Fate { unclear, data_lost, answers_lost };

Fate fate_of(const Trial& trial) {
  const uint64_t sent = trial.count(Side::from, Signal::packets_sent).value_or(0);
  const std::optional<uint64_t> arrived = trial.count(Side::to, Signal::packets_received);
  if (sent == 0 || !arrived || trial.worst()->grade.symptom != Symptom::dead) return Fate::unclear;
  if (arrived == 0U) return Fate::data_lost;
  // More than was sent is another program's traffic.
  const bool answered = arrived <= sent && trial.count(Side::to, Signal::packets_sent) > 0U;
  return answered && trial.count(Side::from, Signal::packets_received) == 0U ? Fate::answers_lost
                                                                             : Fate::unclear;
}

bool is_blocked(const RetestPlanner& planner, const Cause& cause, const Part& part) {
  bool other_way_works = false;
  for (const size_t index : cause.observations) {
    for (const Trial* trial : planner.history(index).trials) {
      const Fate fate = fate_of(*trial);
      if (fate == Fate::unclear) continue;
      const Path lost = fate == Fate::data_lost ? trial->path : trial->path.reversed();
      if (!covers(planner.layout(), part, lost)) return false;
      other_way_works =
          other_way_works || (fate == Fate::answers_lost && !covers(planner.layout(), part, trial->path));
    }
  }
  return other_way_works;
}

}  // namespace

std::optional<Part> blocked_direction(const RetestPlanner& planner, const Cause& cause) {
  const Part& part = cause.part;
  if (cause.symptom != Symptom::dead || part.scope > Scope::boundary) return std::nullopt;
  const Part outward{part.scope, part.first, part.second, Direction::sending};
  const Part inward = part.scope == Scope::path
                          ? Part{part.scope, part.second, part.first, Direction::sending}
                          : Part{part.scope, part.first, part.second, Direction::receiving};
  for (const Part& one_way : {outward, inward}) {
    if (is_blocked(planner, cause, one_way)) return one_way;
  }
  return std::nullopt;
}

}  // namespace railcheck::analysis
