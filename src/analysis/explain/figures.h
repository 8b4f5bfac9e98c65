#pragma once

// "Is this number normal?" A figure passes or fails only beside a rate that the user, the targets or the same
// text gives. Without one, all that can be said is which link it would suit.

#include "analysis/explain/explain.h"

namespace railcheck::analysis {

// Smaller messages are bound by the message rate.
inline constexpr uint64_t kLinkBoundBytes = 64 * kKiB;

// Each judge_*() also notes in the measurement what it expected.
class FigureJudge {
 public:
  FigureJudge(const parsers::Capture& capture, const Background& background)
      : capture_(capture), background_(background), policy_(background.policy) {}

  Finding judge_link(const std::string& program, Measurement& measurement, const std::string& device,
                     std::optional<int> mtu, int directions) const;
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
  struct Rate {
    double gbps = 0;
    std::string basis;
  };

  // Of the named device, or of rails that are all alike.
  std::optional<Rate> link_rate(const std::string& device) const;
  // Empty where nothing says what to expect.
  std::optional<Rate> expected_busbw(const parsers::NcclTestsRun& run) const;
  void guess_link(Finding& finding, double gbps, double efficiency) const;

  const parsers::Capture& capture_;
  const Background& background_;
  const Policy& policy_;
};

}  // namespace railcheck::analysis
