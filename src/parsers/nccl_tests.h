#pragma once

// nccl-tests and rccl-tests: all_reduce_perf and its kin.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/containers.h"
#include "base/reflect.h"
#include "parsers/reader.h"

namespace railcheck::parsers {

struct NcclTestsRow {
  uint64_t bytes = 0;
  double usec = 0;  // these three out of place
  double algbw_gbs = 0;
  double busbw_gbs = 0;
  double in_place_busbw_gbs = 0;
  std::optional<uint64_t> wrong;  // empty if the data was not checked, or the build does not count
  RAILCHECK_FIELDS(bytes, usec, algbw_gbs, busbw_gbs, in_place_busbw_gbs, wrong)
};

struct NcclTestsRun {
  std::string label;       // its host or rank, in a text that has several
  std::string collective;  // "all-reduce"; empty if the output does not show it
  int ranks = 0;           // as listed
  Strings hosts;
  std::string gpu;
  int fields = 0;  // of a row
  std::vector<NcclTestsRow> rows;
  std::optional<double> average_busbw_gbs;  // printed last, so empty if the run did not end
  bool out_of_bounds = false;
  std::string error;
  std::string error_host;
  RAILCHECK_FIELDS(label, collective, ranks, hosts, gpu, fields, rows, average_busbw_gbs, out_of_bounds,
                   error, error_host)

  // The row with the largest size, which is the one that says most about the links.
  const NcclTestsRow* largest() const;
  uint64_t wrong_values() const;
};

class NcclTestsReader : public Reader {
 public:
  std::string_view cues() const override {
    return "Test (NCCL|CUDA|HIP) failure|Invalid number of GPUs|Collective test|nThread |algbw|Avg bus "
           "bandwidth";
  }
  bool feed(std::string_view line, std::string_view sender) override;
  bool empty() const override { return runs_.empty(); }
  void finish(Capture& capture, const std::string& label) override;

 private:
  // A row is printed in three parts, each as its figures are ready, so other lines can come between them.
  struct OpenRow {
    uint64_t bytes = 0;
    size_t fields_before = 0;
    std::vector<std::optional<double>> figures;  // from the first time on
  };

  NcclTestsRun& open_run();
  void begin_run();
  void read_rank(std::string_view line);
  void read_error(std::string_view line);
  void read_row(std::string_view line);
  void add_row(const OpenRow& whole);
  std::vector<std::string_view> columns_in(std::span<const std::string_view> words) const;

  std::vector<NcclTestsRun> runs_;
  std::optional<OpenRow> open_row_;
  bool counts_wrong_ = true;  // before 2022 that column held the largest rounding error
  size_t half_width_ = 4;     // columns of the out-of-place half
};

std::string nccl_tests_program(std::string_view collective);

}  // namespace railcheck::parsers
