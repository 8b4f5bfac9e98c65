#pragma once

// Keeps apart the benchmark runs of several hosts, whose lines pdsh, srun or mpirun mix.

#include "parsers/capture.h"

namespace railcheck::parsers {

class BenchmarkReader {
 public:
  // `line` still has any label that may be its own first word. True if it was a benchmark's error.
  bool feed(const LabelledLine& labelled, std::string_view line);
  void feed_json(const std::string& text, const std::string& sender, Capture& capture);
  bool empty() const;
  void finish(Capture& capture);

 private:
  struct HostReaders {
    std::string label;
    Readers readers;
  };

  void add_silent_hosts(Capture& capture) const;

  Readers unlabelled_ = make_readers(Scope::each_host);
  Readers spare_ = make_readers(Scope::each_host);  // for the next label that turns out to be a host's
  std::vector<HostReaders> hosts_;
  NameMap<std::optional<size_t>> labels_;  // with their place in `hosts_`, once a benchmark began behind them
  size_t labelled_rows_ = 0;
  bool overflowed_ = false;
};

}  // namespace railcheck::parsers
