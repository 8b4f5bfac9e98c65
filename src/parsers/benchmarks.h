#pragma once

// Keeps apart the benchmark runs of several hosts, whose lines pdsh, srun or mpirun mix.

#include "parsers/capture.h"

namespace railcheck::parsers {

class BenchmarkReader {
 public:
  // `line` still has any label that may be its own first word. True if it was a benchmark's error.
  bool feed(const LabelledLine& labelled, std::string_view line);
  bool empty() const { return hosts_.empty() && unlabelled_.empty(); }
  void take(Capture& capture);

 private:
  struct Readers {
    std::string label;
    PerftestReader perftest;
    Iperf3Reader iperf3;
    NcclTestsReader nccl_tests;
    NixlbenchReader nixlbench;

    bool feed(std::string_view line) {
      return perftest.feed(line) || iperf3.feed(line) || nccl_tests.feed(line) || nixlbench.feed(line);
    }
    bool empty() const {
      return perftest.empty() && iperf3.empty() && nccl_tests.empty() && nixlbench.empty();
    }
  };

  void add_silent_hosts(Capture& capture) const;

  Readers unlabelled_;
  std::vector<Readers> hosts_;
  NameMap<std::optional<size_t>> labels_;  // with their place in `hosts_`, once a benchmark began behind them
  size_t labelled_rows_ = 0;
  bool overflowed_ = false;
};

}  // namespace railcheck::parsers
