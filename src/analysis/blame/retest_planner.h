#pragma once

// From measurements to confirmed causes. An RetestPlanner says what to measure again; it measures nothing
// itself.

#include <functional>
#include <map>
#include <vector>

#include "analysis/blame/blame.h"

namespace railcheck::analysis {

// All that happened on one path.
struct History {
  std::vector<const Trial*> trials;
  const Trial* decisive = nullptr;   // the one that its Observation rests on
  Symptom outlived = Symptom::none;  // what it showed before it passed a retest
  int retests = 0;
  int confirmations = 0;     // retests that showed the symptom again
  int shared_slowdowns = 0;  // retests in which a healthy path beside it did no better
};

struct Retests {
  std::map<Path, std::vector<Series>> suspects;
  // Healthy paths to measure at the same time, where the only standard is the peers.
  std::map<Path, std::vector<Series>> references;
};

class RetestPlanner {
 public:
  // `series` is what a first visit to a path measures.
  RetestPlanner(const Layout& layout, const Judge& judge, std::vector<Series> series)
      : layout_(layout), judge_(judge), series_(std::move(series)) {}

  // Trials must be graded, and must outlive the RetestPlanner.
  void add(const Trial& trial);
  void add_retest(const Trial& trial, const std::vector<const Trial*>& references);
  // Drops failures that have another explanation. Corrupt data has none.
  void forget(const std::function<bool(Path)>& is_explained);

  const std::vector<Cause>& causes();
  bool confirmed(const Cause& cause) const;
  // What would confirm the causes, refute them or tell them from their alternatives; empty when there
  // is none left to try.
  Retests next_retests(const std::vector<bool>& usable);

  const Layout& layout() const { return layout_; }
  const std::vector<Observation>& observations() const { return observations_; }
  Symptom symptom_on(Path path) const;
  const History& history(size_t observation) const { return histories_[observation]; }

 private:
  struct Health;

  size_t observation_of(Path path);
  void observe(size_t index, const Trial& trial);
  int sum(const Cause& cause, int History::* count) const;
  const Sample& decisive_sample(size_t observation) const {
    return *histories_[observation].decisive->worst();
  }
  std::vector<Series> series_to_repeat(size_t observation) const;
  void plan_repeats(const Cause& cause, const Health& health, Retests& retests) const;
  void plan_unproven(const Cause& cause, const Health& health, Retests& retests) const;
  void plan_new_partners(const Cause& cause, const Health& health, Retests& retests) const;
  void plan_second_looks(const Cause& cause, const Health& health, Retests& retests) const;
  void plan_references(const Health& health, Retests& retests) const;

  const Layout& layout_;
  const Judge& judge_;
  std::vector<Series> series_;
  std::map<Path, size_t> index_;
  std::vector<Observation> observations_;
  std::vector<History> histories_;
  std::optional<std::vector<Cause>> causes_;
};

}  // namespace railcheck::analysis
