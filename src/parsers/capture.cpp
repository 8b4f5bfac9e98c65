#include "parsers/capture.h"

#include "base/codec.h"
#include "base/file.h"
#include "base/interrupt.h"
#include "base/text.h"

namespace railcheck::parsers {
namespace {

// Gathers the lines of a JSON value that stands among other text.
class JsonBlock {
 public:
  bool open() const { return !text_.empty(); }
  // Railcheck's documents begin so, unless something has sorted their keys.
  bool looks_own() const {
    return text_.starts_with("{\n\"schema\": 1") || text_.starts_with("{\"schema\":1");
  }
  bool too_large() const { return text_.size() > (looks_own() ? kMaxDocumentBytes : kMaxInputBytes); }

  static bool starts_at(std::string_view line) {
    return line == "{" || line == "[" || line.starts_with("{\"") || line.starts_with("[{");
  }
  static bool may_continue_with(std::string_view line) {
    return line.empty() || contains("{}[]\",-0123456789tfn", line.substr(0, 1));
  }

  // True once the value is whole.
  bool add(std::string_view line) {
    text_.append(line).push_back('\n');
    bool in_string = false;
    for (size_t i = 0; i < line.size(); ++i) {
      const char c = line[i];
      if (in_string && c == '\\') ++i;
      if (c == '"') in_string = !in_string;
      if (!in_string) depth_ += (c == '{' || c == '[' ? 1 : 0) - (c == '}' || c == ']' ? 1 : 0);
    }
    return depth_ <= 0;
  }

  std::string take() {
    depth_ = 0;
    return std::exchange(text_, {});
  }

 private:
  std::string text_;
  int64_t depth_ = 0;
};

bool is_own_document(std::string_view json) {
  return contains(json, "\"schema\"") && contains_any(json, {"\"verdict\"", "\"taken_at\""});
}

template <typename Run>
bool has_full_run(const std::vector<Run>& runs) {
  return find_where(runs, [](const Run& run) { return run.rows.size() >= kMaxRows; }) != nullptr;
}

class CaptureReader {
 public:
  CaptureReader() : splitter_([this](std::string_view line) { read_line(line); }) {}

  // False once a limit is reached.
  bool feed(std::string_view bytes) {
    splitter_.feed(bytes);
    bytes_ += bytes.size();
    if (bytes_ <= kMaxCaptureBytes && capture_.lines <= kMaxCaptureLines) return true;
    stop(fmt::format("the limit is {} or {} million lines", format_bytes(kMaxCaptureBytes),
                     kMaxCaptureLines / 1'000'000));
    return false;
  }

  void stop(std::string_view why) {
    capture_.left_out.push_back(fmt::format("reading stopped at line {}: {}", capture_.lines, why));
  }

  Capture take() {
    splitter_.finish();
    if (json_.open()) read_json(json_.take());
    capture_.perftest = perftest_.take();
    append(capture_.iperf3, iperf3_.take());
    capture_.nccl_tests = nccl_tests_.take();
    capture_.nixlbench = nixlbench_.take();
    append(capture_.inventories, inventory_.take());
    capture_.pods = pods_.take();
    capture_.log = log_.take();
    // A pod's log may begin with the gate's report.
    if (has_plain_text_ && capture_.recognised()) capture_.own_document.clear();
    note_what_was_left_out();
    return std::move(capture_);
  }

 private:
  void note_what_was_left_out() {
    if (has_full_run(capture_.perftest) || has_full_run(capture_.nccl_tests) ||
        has_full_run(capture_.nixlbench)) {
      capture_.left_out.push_back(fmt::format("only the first {} rows of a run were read", kMaxRows));
    }
    if (inventory_.overflowed() && !capture_.inventories.empty()) {
      capture_.left_out.emplace_back("there are more machines or devices than can be read at once");
    }
    if (std::max({capture_.perftest.size(), capture_.iperf3.size(), capture_.nccl_tests.size(),
                  capture_.nixlbench.size(), capture_.pods.size()}) > kMaxRuns) {
      capture_.left_out.push_back(fmt::format("only the first {} runs or pods were read", kMaxRuns));
    }
    if (splitter_.overlong_lines() > 0) {
      capture_.left_out.push_back(fmt::format("only the first {} of {} was read", format_bytes(kMaxLineBytes),
                                              count_of(splitter_.overlong_lines(), "overlong line")));
    }
  }

  void read_line(std::string_view raw) {
    ++capture_.lines;
    const std::string line = clean_line(raw);
    if (!line.empty()) capture_.blank = false;
    // A report may quote the errors of a log.
    const bool in_own_document = gather_json(line);
    if (in_own_document || line.size() < 4) {
      log_.skip();
      return;
    }
    inventory_.feed(line);
    pods_.feed(line);
    if (perftest_.feed(line) || iperf3_.feed(line) || nccl_tests_.feed(line) || nixlbench_.feed(line)) {
      log_.skip();
    } else {
      log_.feed(line);
    }
  }

  // True if the line is part of one of railcheck's documents.
  bool gather_json(std::string_view line) {
    if (!json_.open()) json_label_.clear();
    // pdsh and srun put a label before each line.
    const std::string_view word = line.substr(0, line.find(' '));
    const bool labelled = word.ends_with(':') && !contains(word, "\"");
    if (labelled && (!json_.open() || word == json_label_)) {
      json_label_ = word;
      line = trim(line.substr(word.size()));
    }
    if (json_.too_large()) {
      json_.take();
      add_unique(capture_.left_out, "a JSON value was too large to be read");
    }
    if (json_.open() && !JsonBlock::may_continue_with(line)) read_json(json_.take());
    if (!json_.open() && !JsonBlock::starts_at(line)) {
      has_plain_text_ = has_plain_text_ || !line.empty();
      return false;
    }
    const bool whole = json_.add(line);
    const bool own = json_.looks_own();
    if (whole) read_json(json_.take());
    return own;
  }

  void read_json(std::string text) {
    if (is_own_document(text)) {
      capture_.own_document = std::move(text);
      return;
    }
    const bool iperf3 = contains(text, "\"start\"") && contains_any(text, {"\"iperf ", "\"connected\""});
    const bool amd = contains(text, "\"gpu\"") && contains_any(text, {"\"link_", "\"links\""});
    if ((!iperf3 && !amd) || capture_.iperf3.size() + capture_.inventories.size() > kMaxRuns) return;
    const Result<JsonDocument> document = JsonDocument::parse(text);
    if (!document) {  // cut off
      if (iperf3) capture_.iperf3.emplace_back();
      if (amd) capture_.inventories.push_back({.matrix = LinkMatrix{.tool = "amd-smi"}});
    } else if (std::optional<Iperf3Run> run = iperf3_from_json(document->root())) {
      capture_.iperf3.push_back(*std::move(run));
    } else if (std::optional<LinkMatrix> matrix = amd_matrix_from_json(document->root())) {
      capture_.inventories.push_back({.matrix = std::move(matrix)});
    }
  }

  Capture capture_;
  uint64_t bytes_ = 0;
  LineSplitter splitter_;
  JsonBlock json_;
  std::string json_label_;
  bool has_plain_text_ = false;  // outside any JSON value
  PerftestReader perftest_;
  Iperf3Reader iperf3_;
  NcclTestsReader nccl_tests_;
  NixlbenchReader nixlbench_;
  InventoryReader inventory_;
  PodEventsReader pods_;
  LibraryLogReader log_;
};

}  // namespace

bool Capture::recognised() const {
  return !perftest.empty() || !iperf3.empty() || !nccl_tests.empty() || !nixlbench.empty() ||
         !inventories.empty() || !pods.empty() || !log.empty();
}

Result<Capture> read_capture(const std::string& path) {
  const Fd fd = TRY(open_input(path));
  std::string piece;
  bool more = TRY(read_input_piece(path, fd.get(), piece));
  // One of railcheck's documents on one line, as `jq -c` leaves it, may be longer than any line of a log.
  if (piece.starts_with("{\"schema\"")) {
    while (more && piece.size() <= kMaxDocumentBytes) more = TRY(read_input_piece(path, fd.get(), piece));
    if (more) return fail("{}: larger than the limit of {}", path, format_bytes(kMaxDocumentBytes));
    return Capture{.own_document = std::move(piece)};
  }
  CaptureReader reader;
  while (reader.feed(piece) && more) {
    piece.clear();
    // What has come so far is judged: only Ctrl-C ends `kubectl logs --follow`.
    const Result<bool> read = interrupted() ? fail("interrupted") : read_input_piece(path, fd.get(), piece);
    if (!read) {
      reader.stop(read.error().message);
      break;
    }
    more = *read;
  }
  return reader.take();
}

Capture parse_capture(std::string_view text) {
  CaptureReader reader;
  reader.feed(text);
  return reader.take();
}

std::string capture_to_json(const Capture& capture) { return to_json(capture, JsonStyle::indented); }

}  // namespace railcheck::parsers
