#pragma once

// The memory from which each NIC of one target is tested.

#include "analysis/workload/prediction.h"
#include "control/fabric/probe.h"

namespace railcheck::fabric {

inline constexpr FindingId kTestDataDirect{
    "test.data-direct", "GB300's rails reach GPU memory by Data Direct",
    "Without it the traffic passes through the CPU, which carries little more than half of 800 Gb/s."};

class TestMemory {
 public:
  TestMemory(const analysis::Prediction& prediction, const PairwiseTest& test, MemoryChoice choice)
      : prediction_(prediction), test_(test), choice_(choice) {}

  // Sets end.gpu and end.data_direct.
  void choose(FlowEnd& end);
  // Says where the workload's path is a lesser one, since the figures are held only to that path.
  void report(Report& report) const;

 private:
  const analysis::Prediction& prediction_;
  const PairwiseTest& test_;
  MemoryChoice choice_;
  NameMap<Strings> through_host_;  // the NICs, by reason
  NameMap<Strings> without_data_direct_;
  bool lacks_driver_ = false;
};

}  // namespace railcheck::fabric
