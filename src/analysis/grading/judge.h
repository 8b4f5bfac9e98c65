#pragma once

// What a flow should measure, and whether it did.

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "analysis/grading/expected_rate.h"
#include "analysis/grading/reading.h"
#include "model/policy.h"
#include "model/report.h"

namespace railcheck::analysis {

// Mildest first. A worse one hides the milder ones on its path.
RAILCHECK_ENUM(Symptom, none, late, slow, black_hole, dead, corrupt);

// One kind of measurement, made on every path.
struct Series {
  Verb verb = Verb::write;
  Metric metric = Metric::bandwidth;
  uint64_t bytes = 0;

  // Whether its packets pass the smallest MTU.
  bool small() const { return bytes <= 256; }
  auto operator<=>(const Series&) const = default;
};

struct Grade {
  Symptom symptom = Symptom::none;
  bool marginal = false;  // a pass so narrow that it clears no part of the path
  bool by_peers = false;
  bool lossy = false;              // counted as slow, whatever the figure
  std::optional<double> expected;  // Gb/s, or microseconds
  std::string basis;
};

struct Sample {
  Series series;
  Reading reading;
  Grade grade;

  // Whether it says anything about the path, rather than about one end's set-up.
  bool informative() const;
  std::optional<double> figure() const;
};

// Every measurement of one visit to a path.
struct Trial {
  Path path;
  std::vector<Sample> samples;
  std::vector<CounterChange> counters;  // at both ends, if they were watched
  double loss = 0;                      // gaps that the receiver reported, for each packet sent

  // The sample with the worst symptom, and the lowest share of its due among those; null if none is telling.
  const Sample* worst() const;
};

class Judge {
 public:
  Judge(const Layout& layout, const Policy& policy, Conditions conditions)
      : layout_(layout), policy_(policy), conditions_(conditions) {}

  // Takes the peers' medians from these trials, in place of any earlier ones.
  void learn_peers(const std::vector<Trial>& trials);
  void grade(Trial& trial) const;

  // Whether the two paths should measure alike.
  bool alike(Path a, Path b) const { return kind_of(a) == kind_of(b); }
  // Whether `sample` is no worse than chance would make it, beside `reference`.
  bool keeps_up(const Sample& sample, const Sample& reference) const;

 private:
  // The link's and PCIe's limit in Gb/s, and whether the path is software, side channel, local, GPU memory.
  using PathKind = std::tuple<int, bool, bool, bool, bool>;

  PathKind kind_of(Path path) const;
  std::optional<double> peers(Path path, Series series) const;
  Grade grade_bandwidth(Path path, const Sample& sample) const;
  Grade grade_latency(Path path, const Sample& sample) const;

  const Layout& layout_;
  const Policy& policy_;
  Conditions conditions_;
  std::map<std::pair<Series, PathKind>, double> medians_;
};

}  // namespace railcheck::analysis
