#include "control/inspect/inspect.h"

#include <gtest/gtest.h>

#include "target/agent/agent.h"

namespace railcheck::control {
namespace {

TEST(Inspection, CanBeTakenAgainOverTheSameConnection) {
  Result<fleet::Connections> connections =
      fleet::connect({.workload = {.own = true}, .local_agent = [] { return agent::run_agent({}); }});
  ASSERT_TRUE(connections) << connections.error().message;
  const auto stream = [&] {
    return connections->fleet->connect(connections->candidates.at(0).target).value();
  };

  const Inspection first = inspect(*connections, {});
  const std::shared_ptr<fleet::Agent> first_stream = stream();
  const Inspection second = inspect(*connections, {});
  EXPECT_EQ(stream(), first_stream);

  for (const Inspection* inspection : {&first, &second}) {
    ASSERT_EQ(inspection->hosts().size(), 1U);
    EXPECT_EQ(inspection->unreached(), Strings{});
    EXPECT_EQ(inspection->topologies().at(0).host, inspection->hosts().data());
  }
  EXPECT_EQ(first.hosts()[0].machine_id(), second.hosts()[0].machine_id());
}

TEST(Inspection, NeedsNoConnectionAndSurvivesAMove) {
  Host lost{.unreachable = "no route to host"};
  lost.target.name = "gpu-17";
  Inspection taken({lost}, {}, {"synthetic"});
  const Inspection inspection = std::move(taken);
  EXPECT_EQ(inspection.topologies().at(0).host, inspection.hosts().data());
  EXPECT_TRUE(inspection.reached().empty());
  const Report report = inspection.checked_report("check");
  EXPECT_EQ(report.notes, Strings{"synthetic"});
  EXPECT_EQ(report.unverified, Strings{"gpu-17: not reached: no route to host"});
}

}  // namespace
}  // namespace railcheck::control
