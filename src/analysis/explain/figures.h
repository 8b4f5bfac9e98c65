#pragma once

// "Is this number normal?" A figure passes or fails only beside a rate that the user, the targets or the same
// text gives. Without one, all that can be said is which link it would suit.

#include "analysis/explain/explain.h"
#include "analysis/grading/expected_rate.h"

namespace railcheck::analysis {

// Each judge_*() also notes in the measurement what it expected.
class FigureJudge {
 public:
  FigureJudge(const parsers::Capture& capture, const Background& background)
      : capture_(capture), background_(background), policy_(background.policy) {}

  // `run` gives the device and the conditions, as far as they are known.
  Finding judge_link(const std::string& program, Measurement& measurement,
                     const parsers::PerftestRun& run) const;
  Finding judge_latency(const std::string& program, const parsers::PerftestRun& run,
                        Measurement& measurement) const;
  Finding judge_tcp(const parsers::Iperf3Run& run, Measurement& measurement) const;
  Finding judge_udp(const parsers::Iperf3Run& run) const;
  Finding judge_collective(const std::string& program, const parsers::NcclTestsRun& run,
                           Measurement& measurement) const;

  // Findings without a verdict.
  Finding about(const std::string& program, std::string summary) const;
  Finding too_small(const std::string& program, const Measurement& measurement,
                    std::string_view enough) const;

 private:
  // Of the named device, or of rails that are all alike. It has no rate where nothing shows one.
  Ceiling link_ceiling(const parsers::PerftestRun& run) const;
  std::optional<size_t> rail_count() const;
  // These two are empty where nothing says what to expect.
  std::optional<ExpectedRate> expected_rate(const Ceiling& ceiling, const parsers::PerftestRun& run) const;
  std::optional<ExpectedRate> expected_busbw(const parsers::NcclTestsRun& run) const;
  void guess_link(Finding& finding, double gbps, Ceiling ceiling, const parsers::PerftestRun& run) const;

  const parsers::Capture& capture_;
  const Background& background_;
  const Policy& policy_;
};

}  // namespace railcheck::analysis
