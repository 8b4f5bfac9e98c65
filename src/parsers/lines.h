#pragma once

// Other programs' output as people paste it: coloured, and behind launchers' prefixes.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"
#include "parsers/phrases.h"

namespace railcheck::parsers {

inline constexpr size_t kMaxLineBytes = 1 * kMiB;
// What one input may add to a list, such as its runs or a run's rows.
inline constexpr size_t kMaxRuns = 256;
inline constexpr size_t kMaxRows = 4096;

// Cuts a stream of text into lines, holding no more than one. The rest of an overlong line is dropped.
// A bare CR cuts too, since a progress bar would hide what is printed after it.
class LineSplitter {
 public:
  // `after_cr`: only a bare CR lies between this text and the one before it.
  using Sink = std::function<void(std::string_view line, bool after_cr)>;

  explicit LineSplitter(Sink sink) : sink_(std::move(sink)) {}

  void feed(std::string_view text);
  void finish();
  size_t overlong_lines() const { return overlong_lines_; }

 private:
  Sink sink_;
  std::string line_;
  bool after_cr_ = false;
  bool overlong_ = false;
  size_t overlong_lines_ = 0;
};

// What is known of a line besides its text.
struct LineTag {
  std::string_view sender;   // the pod, host or rank that a label names
  bool whole_log = false;    // the sender's lines are a log of their own, as a pod's are
  std::string_view process;  // the rank in PyTorch's prefix, or the address in Ray's
  std::optional<double> time;
  bool notable = true;  // false if it has no phrase that any reader looks for
};

// Without colour codes, surrounding space, or the time stamps and rank tags that launchers put in front.
std::string clean_line(std::string_view line);
// The same, with what those tags name. The results point into the line, or into `scratch` if it had to
// change.
std::string_view clean_line(std::string_view line, std::string& scratch, LineTag& tag);

// What pdsh, clush, srun --label, mpiexec -l or docker compose may have put before a line. A line's own first
// word can look the same, as in "GID: 00:00".
struct LabelledLine {
  std::string_view label;  // empty if there is none
  std::string_view text;
};
LabelledLine split_label(std::string_view line);

// Feeds a whole text to a reader of clean lines.
template <typename FormatReader>
auto read_text(std::string_view text) {
  FormatReader reader;
  LineSplitter splitter([&](std::string_view line, bool /*after_cr*/) { reader.feed(clean_line(line), ""); });
  splitter.feed(text);
  splitter.finish();
  return reader.take();
}

// What follows the first `marker`, trimmed.
std::optional<std::string_view> text_after(std::string_view line, std::string_view marker);
// The word or the number that follows it, past any colon, equals sign or quote.
std::string_view word_after(std::string_view line, std::string_view marker);
std::optional<double> number_after(std::string_view line, std::string_view marker);
// Empty for what no benchmark measures: a negative number, or an absurdly large one.
std::optional<double> as_figure(std::optional<double> number);
// The longest run of words that are figures: a table's row, whatever surrounds it.
std::vector<double> numbers_in(std::string_view line);
// A count from a table, kept in range whatever the text said.
uint64_t to_count(double number);
int to_index(double number);
// Short enough to quote, with runs of space closed up.
std::string excerpt(std::string_view line);
// The same with more room, since an error often ends in its reason.
std::string error_excerpt(std::string_view line);

}  // namespace railcheck::parsers
