#include <gtest/gtest.h>

#include <array>

#include "base/process.h"
#include "base/text.h"
#include "unit/control/fabric/simulation.h"

namespace railcheck::test {
namespace {

using analysis::Symptom;

constexpr Shape kLargeFleet{.nodes = 1024, .rails = 8, .nodes_per_group = 32, .uplinks = 32};

// A fault, and the suspect that it should lead to.
struct Planted {
  Fault fault;
  SuspectKind kind = SuspectKind::nic;
  Strings words;  // the suspect's summary has them all, in any order
};

Symptom draw_symptom(Dice& dice) {
  constexpr std::array kSymptoms{Symptom::slow, Symptom::slow, Symptom::slow,       Symptom::dead,
                                 Symptom::dead, Symptom::late, Symptom::black_hole, Symptom::corrupt};
  return kSymptoms[dice.below(kSymptoms.size())];
}

std::string symptom_words(Symptom symptom) {
  constexpr std::array kWords{"", "latency", "speed", "small packets", "no traffic", "corrupt"};
  return kWords[static_cast<size_t>(symptom)];
}

// In one direction or both; a dead part is dead both ways.
Planted one_sided(Dice& dice, Symptom symptom, SuspectKind kind, std::string name,
                  const std::function<bool(Place)>& is_it) {
  const size_t way = symptom == Symptom::dead ? 2 : dice.below(3);
  const auto touches = [=](Place from, Place to) {
    return (way != 0 && is_it(from)) || (way != 1 && is_it(to));
  };
  if (way < 2) name += way == 0 ? " receives" : " sends";
  return {{touches}, kind, {name + " "}};
}

Planted draw_fault(Dice& dice, Simulation& simulation, const fabric::Paths& exercised) {
  const fabric::Path path = exercised[dice.below(exercised.size())];
  const Place here = simulation.place(path.from);
  const Place there = simulation.place(path.to);
  const Symptom symptom = draw_symptom(dice);
  const std::string nic = fmt::format("n{} mlx5_{}", here.node, here.rail);
  Planted planted;
  const size_t kind = dice.below(14);
  const auto at_nic = [=](Place end) { return end.node == here.node && end.rail == here.rail; };
  const Symptom stops_or_slows = dice.below(2) == 0 ? Symptom::dead : Symptom::slow;
  if (kind >= 12) {
    const auto touches = [=](Place from, Place to) { return at_nic(from) || at_nic(to); };
    return {{touches, stops_or_slows, dice.between(0.2, 0.55), std::nullopt, true},
            SuspectKind::nic,
            {nic + " "}};
  }
  if (kind >= 10) {
    const auto touches = [=](Place from, Place to) {
      return from.rail == here.rail && to.rail == here.rail && from.group != to.group &&
             (from.group == here.group || to.group == here.group);
    };
    return {{touches, stops_or_slows, dice.between(0.1, 0.5), dice.below(kLargeFleet.uplinks)},
            SuspectKind::path,
            {"some of the paths", fmt::format("g{} ", here.group), fmt::format("on rail {} ", here.rail)}};
  }
  if (kind < 4) {
    planted = one_sided(dice, symptom, SuspectKind::nic, nic, at_nic);
  } else if (kind < 6) {
    planted = one_sided(dice, symptom, SuspectKind::node, fmt::format("every NIC of n{}", here.node),
                        [=](Place end) { return end.node == here.node; });
  } else if (kind < 8) {
    const auto touches = [=](Place from, Place to) {
      return from.node == here.node && to.node == there.node && from.rail == here.rail &&
             to.rail == here.rail;
    };
    planted = {
        {touches}, SuspectKind::path, {nic + " ", fmt::format("n{} mlx5_{} ", there.node, there.rail)}};
  } else if (kind < 9) {
    const auto touches = [=](Place from, Place to) { return from.rail == here.rail || to.rail == here.rail; };
    planted = {{touches}, SuspectKind::rail, {fmt::format("rail {} ", here.rail)}};
  } else {
    const bool one_rail = dice.below(2) == 0;
    const auto inside = [=](Place end) {
      return end.group == here.group && (!one_rail || end.rail == here.rail);
    };
    const auto touches = [=](Place from, Place to) {
      return from.group != to.group && (inside(from) || inside(to));
    };
    planted = {{touches},
               SuspectKind::boundary,
               {fmt::format("boundary of g{} {}", here.group,
                            one_rail ? fmt::format("on rail {} ", here.rail) : "")}};
  }
  planted.fault.symptom = symptom;
  planted.fault.share = dice.between(0.2, 0.8);
  planted.words.push_back(symptom_words(symptom));
  return planted;
}

// The places of the paths that the default matrix exercises.
using Exercised = std::vector<std::pair<Place, Place>>;

// A path shows only its worst symptom, and is no more dead for being cut twice. Slowness multiplies.
bool hides(const Fault& other, const Fault& fault, Place from, Place to) {
  if (other.symptom == Symptom::dead) return other.touches(from, to) || other.touches(to, from);
  const bool worse = other.symptom == fault.symptom
                         ? fault.symptom != Symptom::slow
                         : other.symptom > fault.symptom && fault.symptom != Symptom::dead;
  return worse && other.touches(from, to);
}

// A fault counts only if it shows on some path.
bool each_can_be_seen(const std::vector<Planted>& faults, const Exercised& exercised) {
  return std::all_of(faults.begin(), faults.end(), [&](const Planted& planted) {
    return std::any_of(exercised.begin(), exercised.end(), [&](const auto& path) {
      return planted.fault.touches(path.first, path.second) &&
             std::none_of(faults.begin(), faults.end(), [&](const Planted& other) {
               return &other != &planted && hides(other.fault, planted.fault, path.first, path.second);
             });
    });
  });
}

bool names(const Suspect& suspect, const Planted& planted) {
  const std::string summary = " " + suspect.summary;
  return suspect.kind == planted.kind &&
         std::all_of(planted.words.begin(), planted.words.end(),
                     [&](const std::string& words) { return contains(summary, " " + words); });
}

struct Score {
  size_t faults = 0;
  size_t found = 0;
  size_t suspects = 0;
  size_t right = 0;
  size_t most_rounds = 0;
  std::string mistakes;

  void add(uint64_t seed, const std::vector<Planted>& planted, const Report& report) {
    for (const Planted& one : planted) {
      const bool named =
          find_where(report.suspects, [&](const Suspect& suspect) { return names(suspect, one); }) != nullptr;
      ++faults;
      found += named ? 1 : 0;
      if (!named) mistakes += fmt::format("seed {}: missed {}\n", seed, join(one.words, "... "));
    }
    for (const Suspect& suspect : report.suspects) {
      const bool is_true =
          find_where(planted, [&](const Planted& one) { return names(suspect, one); }) != nullptr;
      ++suspects;
      right += is_true ? 1 : 0;
      if (!is_true) mistakes += fmt::format("seed {}: wrongly said {}\n", seed, suspect.summary);
    }
  }
};

Score score_seeds(const Shape& shape, uint64_t first, uint64_t last) {
  Simulation simulation(shape);
  const fabric::Layout& layout = simulation.participants().layout;
  const fabric::Paths paths = analysis::plan_matrix(layout, fabric::PortMask(layout.ports.size(), true), 3);
  Exercised exercised;
  for (const fabric::Path path : paths)
    exercised.emplace_back(simulation.place(path.from), simulation.place(path.to));

  Score score;
  for (uint64_t seed = first; seed <= last; ++seed) {
    Dice dice(seed);
    std::vector<Planted> planted;
    while (planted.size() < 5 - (seed - 1) % 5) {
      planted.push_back(draw_fault(dice, simulation, paths));
      if (!each_can_be_seen(planted, exercised)) planted.pop_back();
    }
    simulation.faults.clear();
    for (const Planted& one : planted) simulation.faults.push_back(one.fault);
    score.add(seed, planted, simulation.run(seed));
    score.most_rounds = std::max(score.most_rounds, simulation.rounds);
  }
  return score;
}

// bench/blame.py asks for more, and reads the tests' properties.
uint64_t simulation_seeds(uint64_t usual) {
  return parse_uint(own_variable("RAILCHECK_SIMULATION_SEEDS").value_or("")).value_or(usual);
}

TEST(LargeFleet, MixedFaultsAreNamedWithPrecisionAndRecall) {
  const Score score = score_seeds(kLargeFleet, 1, simulation_seeds(3));
  RecordProperty("faults", static_cast<int>(score.faults));
  RecordProperty("found", static_cast<int>(score.found));
  RecordProperty("suspects", static_cast<int>(score.suspects));
  RecordProperty("right", static_cast<int>(score.right));
  RecordProperty("most_rounds", static_cast<int>(score.most_rounds));
  RecordProperty("mistakes", score.mistakes);
  ASSERT_GT(score.faults, 0);
  EXPECT_GE(100 * score.found, 97 * score.faults) << score.mistakes;
  EXPECT_GE(100 * score.right, 99 * score.suspects) << score.mistakes;
}

// In this draw, a collision slows a path of a healthy NIC whose neighbour is cut at times.
TEST(LargeFleet, ACollisionBesideAFaultBlamesNoHealthyNic) {
  EXPECT_EQ(score_seeds(kLargeFleet, 33, 33).mistakes, "");
}

// In this draw, a NIC that is slow at times spoils two flows that it receives and one that it sends.
TEST(LargeFleet, AnErraticNicIsOneSuspect) { EXPECT_EQ(score_seeds(kLargeFleet, 27, 27).mistakes, ""); }

TEST(LargeFleet, HashCollisionsOfAHealthyFabricRaiseNoWarning) {
  Simulation simulation(kLargeFleet);
  for (uint64_t seed = 1; seed <= simulation_seeds(1); ++seed) {
    const Report report = simulation.run(seed);
    const auto fell_short = std::count_if(report.measurements.begin(), report.measurements.end(),
                                          [](const Measurement& one) { return one.status == Status::info; });
    EXPECT_GT(fell_short, 100) << "the model must have collisions";
    EXPECT_EQ(report.verdict, Status::pass) << seed << ": " << report.findings.front().summary;
  }
}

TEST(LargeFleet, NeedsNoMoreRoundsThanSixteenNodes) {
  Simulation small({.nodes = 16, .rails = 8});
  Simulation large({.nodes = 1024, .rails = 8, .nodes_per_group = 32});
  small.noise = large.noise = 0;
  EXPECT_EQ(small.run().verdict, Status::pass);
  EXPECT_EQ(large.run().verdict, Status::pass);
  EXPECT_LE(large.rounds, small.rounds);
  EXPECT_EQ(large.rounds, 9) << "six of the matrix, one across the rails, and two with all rails loaded";
  RecordProperty("rounds_16", static_cast<int>(small.rounds));
  RecordProperty("rounds_1024", static_cast<int>(large.rounds));
}

TEST(LargeFleet, AThousandTargetsKeepWithinTheStreamsAllowed) {
  Simulation simulation({.nodes = 1000, .rails = 2});
  simulation.fleet.most_streams = 64;
  simulation.threads = 4;
  simulation.noise = 0;
  simulation.faults = {{[](Place, Place to) { return to.node == 777 && to.rail == 1; }, Symptom::slow}};
  const Report report = simulation.run();

  EXPECT_EQ(simulation.fleet.refused, 0);
  EXPECT_EQ(simulation.fleet.peak_streams, 64);
  EXPECT_LT(simulation.fleet.streams_opened, 2500) << "a cohort keeps its streams from round to round";
  EXPECT_EQ(report.unverified, Strings{});
  EXPECT_TRUE(contains(report.notes.back(), "2000 of 2000 NICs tested both ways, on 6000 paths"))
      << report.notes.back();
  ASSERT_EQ(report.suspects.size(), 1);
  EXPECT_EQ(report.suspects[0].summary, "n777 mlx5_1 receives at half speed");
  RecordProperty("streams_opened", static_cast<int>(simulation.fleet.streams_opened));
  RecordProperty("peak_streams", static_cast<int>(simulation.fleet.peak_streams));
  RecordProperty("rounds", static_cast<int>(simulation.rounds));
}

}  // namespace
}  // namespace railcheck::test
