#include "parsers/nccl_tests.h"

#include <cmath>

#include "base/text.h"
#include "parsers/capture.h"
#include "parsers/line_writers.h"

namespace railcheck::parsers {
namespace {

bool is_element_type(std::string_view word) {
  return starts_with_any(word, {"half", "float", "double", "bfloat16", "int", "uint", "f8", "fp8"});
}

bool is_column(std::string_view word) { return word == "N/A" || parse_double(word); }

std::string collective_of_program(std::string_view program) {
  const std::string name = replace_all(replace_all(program, "_perf", ""), "_", "-");
  if (name == "alltoall") return "all-to-all";
  return name == "sendrecv" ? "send-recv" : name;
}

// Only an all-reduce has a bus bandwidth above its algorithm bandwidth.
bool is_all_reduce(const NcclTestsRow& row) {
  return row.algbw_gbs > 1 && row.busbw_gbs > 1.2 * row.algbw_gbs;
}

// Whether the columns begin with a time and the bandwidth that this size has in it, as stray numbers do not.
bool fits_size(const std::vector<std::string_view>& columns, uint64_t bytes) {
  if (columns.size() < 2) return true;
  const double usec = parse_double(columns[0]).value_or(0);
  const double gbs = parse_double(columns[1]).value_or(0);
  return usec <= 0 || std::abs((static_cast<double>(bytes) / usec / 1e3) - gbs) <= 0.01 + (0.1 * gbs);
}

}  // namespace

const NcclTestsRow* NcclTestsRun::largest() const {
  const auto by_size = [](const NcclTestsRow& a, const NcclTestsRow& b) { return a.bytes < b.bytes; };
  return rows.empty() ? nullptr : &*std::max_element(rows.begin(), rows.end(), by_size);
}

uint64_t NcclTestsRun::wrong_values() const {
  uint64_t total = 0;
  for (const NcclTestsRow& row : rows) total += row.wrong.value_or(0);
  return total;
}

NcclTestsRun& NcclTestsReader::open_run() {
  if (runs_.empty() || runs_.back().average_busbw_gbs) runs_.emplace_back();
  return runs_.back();
}

void NcclTestsReader::begin_run() {
  const NcclTestsRun& last = open_run();
  if (last.ranks > 0 || !last.rows.empty() || !last.error.empty()) runs_.emplace_back();
}

bool NcclTestsReader::feed(std::string_view line, std::string_view /*sender*/) {
  if (runs_.size() > kMaxRuns) return false;
  if (contains_any(line, {"Test NCCL failure", "Test CUDA failure", "Test HIP failure", "Test timeout (",
                          "Invalid number of GPUs"})) {
    read_error(line);
    return true;
  }
  if (line.starts_with('#')) open_row_.reset();
  if (!contains(line, "#")) {
    read_row(line);
  } else if (contains(line, "Collective test starting:")) {
    begin_run();
    runs_.back().collective = collective_of_program(word_after(line, "starting:"));
  } else if (contains(line, "nThread ") && contains(line, "minBytes")) {
    begin_run();
  } else if (contains(line, "Rank ") && contains(line, "Pid ") && contains(line, " on ")) {
    read_rank(line);
  } else if (const size_t first = line.find("algbw"); first != std::string_view::npos) {
    open_run();
    counts_wrong_ = contains(line, "#wrong");
    const size_t second = line.find("algbw", first + 1);
    half_width_ = std::max<size_t>(4, split_words(line.substr(first, second - first)).size());
  } else if (contains(line, "Out of bounds values")) {
    open_run().out_of_bounds = contains(line, "FAILED") || number_after(line, "values").value_or(0) > 0;
  } else if (const std::optional<double> average = number_after(line, "Avg bus bandwidth")) {
    open_run().average_busbw_gbs = average;
  }
  return false;
}

// #  Rank  0 Group  0 Pid   3351 on worker-0 device  0 [0000:97:00] NVIDIA B200
void NcclTestsReader::read_rank(std::string_view line) {
  NcclTestsRun& run = open_run();
  ++run.ranks;
  if (run.hosts.size() < kMaxRows) add_unique(run.hosts, word_after(line, " on "));
  const std::string_view device = text_after(line, " device ").value_or("");
  if (run.gpu.empty()) run.gpu = excerpt(text_after(device, "]").value_or(""));
}

// "gpu-1: Test NCCL failure ...", which may follow the start of a row.
void NcclTestsReader::read_error(std::string_view line) {
  NcclTestsRun& run = open_run();
  if (!run.error.empty()) return;
  const size_t start = std::min(line.find("Test "), line.find("Invalid "));
  run.error = excerpt(line.substr(start));
  const std::vector<std::string_view> before = split_words(line.substr(0, start));
  if (before.empty()) return;
  const std::string_view word = before.back().substr(0, before.back().find(':'));
  const bool in_row = numbers_in(line.substr(0, start)).size() >= 2;
  run.error_host = word.substr(in_row ? glued_length(word, run.hosts) : 0);
}

// Those that the words begin with. Another line may begin inside the last, as in "0gpu-1:7:9 [0] NCCL INFO".
std::vector<std::string_view> NcclTestsReader::columns_in(std::span<const std::string_view> words) const {
  std::vector<std::string_view> columns;
  for (const std::string_view word : words) {
    if (is_column(word)) {
      columns.push_back(word);
      continue;
    }
    const std::string_view name = word.substr(0, word.find(':'));
    const std::string_view last =
        word.substr(0, runs_.empty() ? glued_length(name, {}) : glued_length(name, runs_.back().hosts));
    if (is_column(last)) columns.push_back(last);
    break;
  }
  return columns;
}

// size count type [redop] [root], then time algbw busbw errors, twice. The header cannot be trusted for the
// optional columns, so the row is read from its type onwards.
void NcclTestsReader::read_row(std::string_view line) {
  // Without the table's head, a few numbers could be anything.
  const bool may_continue = open_row_ && !runs_.empty() && !line.empty() && is_digit(line.front());
  if (!may_continue && !contains_any(line, {"float", "double", "half", "int", "f8", "fp8"})) return;
  const std::vector<std::string_view> words = split_words(line);
  const auto type =
      static_cast<size_t>(std::find_if(words.begin(), words.end(), is_element_type) - words.begin());
  const std::optional<uint64_t> bytes = type >= 2 && type < words.size() && parse_uint(words[type - 1])
                                            ? parse_uint(words[type - 2])
                                            : std::nullopt;
  if (!bytes && !may_continue) return;

  size_t first = bytes ? type + 1 : 0;
  if (bytes && first < words.size() && !parse_double(words[first])) ++first;  // the reduction
  std::vector<std::string_view> columns = columns_in(std::span(words).subspan(first));
  // The root is a whole number. So is a time, but only when it is too wide for a decimal.
  constexpr int64_t kShortestWholeTime = 10000;
  if (bytes && !columns.empty() && parse_int(columns[0]).value_or(kShortestWholeTime) < kShortestWholeTime) {
    columns.erase(columns.begin());
    ++first;
  }
  if (bytes) open_row_ = OpenRow{*bytes, first - (type - 2)};
  if (!open_row_) return;
  std::vector<std::optional<double>>& figures = open_row_->figures;
  const bool is_whole = figures.size() + columns.size() >= 2 * half_width_;
  // What follows a cut inside a half cannot be told from the rest of another row.
  if (!is_whole && columns.size() % half_width_ != 0) {
    if (bytes || columns.size() > 1) open_row_.reset();
    return;
  }
  if (!bytes && !fits_size(columns, open_row_->bytes)) return;
  for (const std::string_view column : columns) figures.push_back(as_figure(parse_double(column)));
  if (!is_whole) return;
  add_row(*open_row_);
  open_row_.reset();
}

void NcclTestsReader::add_row(const OpenRow& whole) {
  const auto number = [&](size_t column) { return whole.figures[column]; };
  if (!number(0) || !number(1) || !number(2) || !number(half_width_ + 2)) return;
  NcclTestsRow row{whole.bytes, *number(0), *number(1), *number(2), *number(half_width_ + 2)};
  if (counts_wrong_ && number(3)) {
    row.wrong = to_count(std::floor(*number(3))) + to_count(number(half_width_ + 3).value_or(0));
  }
  NcclTestsRun& run = open_run();
  run.fields = static_cast<int>(whole.fields_before + whole.figures.size());
  if (run.collective.empty() && is_all_reduce(row)) run.collective = "all-reduce";
  if (run.rows.size() < kMaxRows) run.rows.push_back(row);
}

std::string nccl_tests_program(std::string_view collective) {
  if (collective == "all-to-all") return "alltoall_perf";
  return collective == "send-recv" ? "sendrecv_perf" : replace_all(collective, "-", "_") + "_perf";
}

void NcclTestsReader::finish(Capture& capture, const std::string& label) {
  std::vector<NcclTestsRun>& all = capture.nccl_tests;
  for (NcclTestsRun& run : label_runs(std::move(runs_), label, capture.left_out)) {
    if (!run.error.empty() && run.error_host.empty()) run.error_host = label;
    // Rank 0 prints the table, and every rank its own error. Such an error belongs to the unfinished run.
    NcclTestsRun* open = find_where(all, [](const NcclTestsRun& each) { return !each.average_busbw_gbs; });
    if (open == nullptr || run.error.empty() || run.ranks > 0 || !run.rows.empty()) {
      all.push_back(std::move(run));
    } else if (open->error.empty()) {
      open->error = run.error;
      open->error_host = run.error_host;
    }
  }
}

}  // namespace railcheck::parsers
