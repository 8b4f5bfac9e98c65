#include "parsers/capture.h"

#include <array>
#include <cstring>

#include "base/file.h"
#include "base/text.h"
#include "model/json.h"
#include "parsers/benchmarks.h"
#include "parsers/log_records.h"
#include "parsers/log_time.h"
#include "parsers/sieve.h"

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
  bool holds_log() const { return holds_log_; }
  // The length of the lines that came before it showed that.
  size_t plain_bytes() const { return plain_bytes_; }
  bool too_large() const { return text_.size() > (looks_own() ? kMaxDocumentBytes : kMaxInputBytes); }

  static bool starts_at(std::string_view line) {
    if (!line.starts_with('{') && !line.starts_with('[')) return false;
    return line.size() == 1 || line.starts_with("{\"") || line.starts_with("[{");
  }
  static bool may_continue_with(std::string_view line) {
    return line.empty() || contains("{}[]\",-0123456789tfn", line.substr(0, 1));
  }

  // True once the value is whole.
  bool add(std::string_view line) {
    const bool first = !open();
    text_.append(line).push_back('\n');
    holds_log_ = !looks_own() && (holds_log_ || has_log_record_key(line, first));
    if (!holds_log_) plain_bytes_ = text_.size();
    // A record has a line to itself, also when it is cut off.
    if (first && holds_log_ && !contains("[{,", line.substr(line.size() - 1))) return true;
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
    plain_bytes_ = 0;
    holds_log_ = false;
    return std::exchange(text_, {});
  }

 private:
  std::string text_;
  int64_t depth_ = 0;
  size_t plain_bytes_ = 0;
  bool holds_log_ = false;
};

bool is_own_document(std::string_view json) {
  return contains(json, "\"schema\"") && contains_any(json, {"\"verdict\"", "\"taken_at\""});
}

const Phrases& all_cues() {
  static const Phrases kCues = Phrases::matching(
      {std::string(kPromptMarker), library_log_cues(), R"(\x00|\xc2\xa0)", reader_cues().expression()});
  return kCues;
}

// NCCL's lines cut into a benchmark's rows, which then stand ahead of them.
bool follows_a_row(std::string_view head) { return std::count(head.begin(), head.end(), ' ') > 4; }

// The text is not recognised, or shows a failed job and no cause.
bool lacks_its_error(const Capture& capture) {
  if (!capture.recognised()) return capture.own_document.empty();
  const LibraryLog& log = capture.log;
  const auto is_cause = [](const LogEvent& event) {
    return event.symptom->weight == Weight::fatal && !event.symptom->vague;
  };
  const auto is_echo = [](const LogEvent& event) { return event.symptom->weight == Weight::aftermath; };
  return log.job.last_serving_line == 0 && (log.job.crash || any_of(log.events, is_echo)) &&
         !any_of(log.events, is_cause);
}

// By a text's first block. A progress bar can fill all of it, but begins with a CR.
bool has_only_cr_line_ends(std::string_view block) {
  return !contains(block, "\n") && (block.size() < kMaxLineBytes / 2 || !block.starts_with('\r'));
}

class CaptureReader {
 public:
  CaptureReader()
      : splitter_([this](std::string_view line, bool after_cr) {
          const bool same_line = after_cr && !cr_ends_lines_;
          ++pieces_;
          capture_.lines += same_line ? 0 : 1;
          read_line(line, same_line);
        }) {}

  Result<> feed(std::string_view text) {
    sieve_.feed(text);
    bytes_ += text.size();
    if (bytes_ <= kMaxCaptureBytes && pieces_ <= kMaxCaptureLines) return {};
    return fail("the limit is {} or {} million lines", format_bytes(kMaxCaptureBytes),
                kMaxCaptureLines / 1'000'000);
  }

  void trust_bare_lines() {
    reads_every_line_ = true;
    log_.trust_bare_lines();
  }

  bool started() const { return bytes_ > 0; }

  void stop(std::string_view why) {
    sieve_.finish();
    capture_.left_out.push_back(fmt::format("reading stopped at line {}: {}", capture_.lines, why));
  }

  Capture take() {
    sieve_.finish();
    splitter_.finish();
    if (json_.open()) close_json();
    records_.finish();
    for (JsonBlock& inner : inner_json_) {
      if (inner.open()) read_json(inner.take());
    }
    benchmarks_.finish(capture_);
    for (const auto& reader : readers_) reader->finish(capture_, "");
    capture_.log = log_.take();
    // A pod's log may begin with the gate's report.
    if (has_plain_text_ && capture_.recognised() && !capture_.own_document.empty())
      add_gate_report(capture_, std::exchange(capture_.own_document, {}));
    if (splitter_.overlong_lines() > 0) {
      capture_.left_out.push_back(fmt::format("only the first {} of {} was read", format_bytes(kMaxLineBytes),
                                              count_of(splitter_.overlong_lines(), "overlong line")));
    }
    return std::move(capture_);
  }

 private:
  void read_block(std::string_view block) {
    if (pieces_ == 0) cr_ends_lines_ = has_only_cr_line_ends(block);
    splitter_.feed(block);
  }

  void read_line(std::string_view raw, bool same_line) {
    log_.keep_line_number(same_line);
    if (records_.feed_cri(raw)) return;
    if (!reads_every_line_ && skim(raw)) return;
    holds_a_boot_ = holds_a_boot_ || (contains(raw, "Linux version ") && contains(raw, " kernel: "));
    if ((holds_a_boot_ && is_from_other_service(raw)) || is_from_x_server(raw)) return log_.skip();
    LineTag tag{.time = wrappers_ > 0 && records_.time() ? records_.time() : time_in(raw)};
    std::string scratch;
    const std::string_view line = clean_line(raw, scratch, tag);
    if (!line.empty()) capture_.blank = false;
    // Cleaning could break an escape inside a JSON string.
    if (!gather_json(raw.starts_with("{\"") ? trim(raw) : line)) read_text_line(line, tag);
  }

  // The time and the prefixes of a line without a cue matter to nobody, and reading them is most of the work.
  // False if the line must be read in full, as those just after a cue and the last of the text are.
  bool skim(std::string_view raw) {
    constexpr uint64_t kLinesAfterCue = 3;
    const bool may_be_label = raw.size() < 2 || raw[0] == '{' || raw[0] == '=' || raw[0] == '-' ||
                              raw[1] == '{' || (raw[0] == '[' && raw[1] == 'p');
    const bool idle = awake_lines_ == 0 && !has_benchmark_ && !json_.open() && !after_rule_;
    const std::optional<size_t> plain =
        idle && !may_be_label && plain_lines_ >= kLinesAfterCue ? sieve_.plain_length(raw) : std::nullopt;
    if (plain && log_.skim(raw, *plain)) {
      skimmed_ = true;
      return true;
    }
    if (skimmed_ && !raw.empty() && !contains(raw, kNcclInfo)) catch_up_on_time(raw);
    return false;
  }

  // An error without a time comes after the last one in the lines that were skimmed.
  void catch_up_on_time(std::string_view raw) {
    skimmed_ = false;
    std::string_view before = time_in(raw) ? "" : sieve_.text_before(raw);
    while (const void* found = before.empty() ? nullptr : memrchr(before.data(), '\n', before.size())) {
      const auto end = static_cast<size_t>(static_cast<const char*>(found) - before.data());
      if (const std::optional<double> time = time_in(before.substr(end + 1))) return log_.note_time(*time);
      before = before.substr(0, end);
    }
  }

  // A line that a container runtime or a log store had wrapped. It may be wrapped again, or be JSON itself.
  void read_unwrapped(std::string_view raw, bool after_cr) {
    if (++wrappers_ <= inner_json_.size()) {
      std::swap(json_, inner_json_.at(wrappers_ - 1));
      read_line(raw, after_cr);
      std::swap(json_, inner_json_.at(wrappers_ - 1));
    } else {
      read_text_line(clean_line(raw), {});
    }
    --wrappers_;
  }

  void read_text_line(std::string_view line, LineTag tag) {
    if (read_block_heading(line) || line.empty()) return log_.skip();
    if (tag.sender.empty()) {
      const bool of_pod = wrappers_ > 0 && !records_.pod().empty();
      tag.sender = of_pod ? records_.pod() : block_host_;
      tag.whole_log = !tag.sender.empty();
    }
    tag.notable = reads_every_line_ || (sieve_.has_cue(line) && !contains(line, kPromptMarker));
    const LabelledLine labelled = tag.sender.empty() ? split_label(line) : LabelledLine{tag.sender, line};
    if (line.size() >= 4 && feed_readers(line, labelled, tag)) return log_.skip();
    // Without a digit it is more likely the line's own first word.
    if (tag.sender.empty() && any_of(labelled.label, is_digit)) tag.sender = labelled.label;
    plain_lines_ = (tag.notable && !contains(line, kNcclInfo)) || !tag.sender.empty() ? 0 : plain_lines_ + 1;
    log_.feed(line, tag);
  }

  // The readers are slow, so they sleep through the lines of a log that are none of their business.
  bool feed_readers(std::string_view line, const LabelledLine& labelled, const LineTag& tag) {
    const bool awake = awake_lines_ > 0 || tag.notable;
    if (!awake && !has_benchmark_) return false;
    awake_lines_ -= awake_lines_ > 0 ? 1 : 0;
    const size_t info = line.find(kNcclInfo);
    if (info != std::string_view::npos)
      return has_benchmark_ && follows_a_row(line.substr(0, info)) && benchmarks_.feed(labelled, line);
    if (contains(line, kPromptMarker)) return false;
    if (tag.notable && reader_cues().any_in(line)) awake_lines_ = kAwakeLines;
    if (awake && feed_all(readers_, line, tag.sender)) return true;
    const bool is_error = benchmarks_.feed(labelled, line);
    has_benchmark_ = !benchmarks_.empty();
    return is_error;
  }

  // dshbak and clush -b put each host's output under its name, between two short rules. head and tail put
  // each file's under "==> NAME <==". True for a line that only marks such a block.
  bool read_block_heading(std::string_view line) {
    if (!after_rule_ && heading_.empty() && !line.starts_with('=') && !line.starts_with('-')) return false;
    if (line.starts_with("==> ") && line.ends_with(" <==") && line.size() > 8) {
      block_host_ = excerpt(line.substr(4, line.size() - 8));
      return true;
    }
    const bool rule = line == "----------------" || line == "---------------";
    if (rule && !heading_.empty()) block_host_ = heading_;
    const std::string_view name = after_rule_ && !rule ? line.substr(0, line.find(" (")) : "";
    heading_ = contains(name, " ") ? "" : excerpt(name);
    after_rule_ = rule;
    return rule;
  }

  // True if the line is not to be read as text: it wraps a log's line, or is part of one of railcheck's
  // reports, which may quote the errors of a log.
  bool gather_json(std::string_view line) {
    if (!json_.open()) json_label_.clear();
    // pdsh and srun put a label before each line.
    const std::string_view word = line.substr(0, line.find(' '));
    const bool labelled = word.ends_with(':') && !contains(word, "\"");
    if (labelled && (!json_.open() || word == json_label_)) {
      json_label_ = word;
      line = trim(line.substr(word.size()));
    }
    if (json_.open() && json_.too_large()) {
      json_.take();
      add_unique(capture_.left_out, "a JSON value was too large to be read");
    }
    if (json_.open() && !JsonBlock::may_continue_with(line)) close_json();
    if (!json_.open() && !JsonBlock::starts_at(line)) {
      has_plain_text_ = has_plain_text_ || !line.empty();
      return false;
    }
    const bool whole = json_.add(line);
    const bool withheld = json_.looks_own() || json_.holds_log();
    if (json_.looks_own()) log_.skip();
    if (whole) close_json();
    return withheld;
  }

  void close_json() {
    const bool holds_log = json_.holds_log();
    const size_t already_read = json_.plain_bytes();
    std::string text = json_.take();
    if (is_own_document(text)) {
      capture_.own_document = std::move(text);
    } else if (!holds_log) {
      read_json(text);
    } else if (!records_.feed_json(text)) {
      if (!trim(text).ends_with('}') && !trim(text).ends_with(']'))
        add_unique(capture_.left_out, "a JSON record of the log is cut off");
      for (const std::string_view line : split_lines(std::string_view(text).substr(already_read)))
        read_text_line(clean_line(line), {});
    }
  }

  void read_json(const std::string& text) {
    const std::string sender =
        json_label_.empty() ? block_host_ : json_label_.substr(0, json_label_.size() - 1);
    for (const auto& reader : readers_) reader->feed_json(text, sender, capture_);
    benchmarks_.feed_json(text, sender, capture_);
  }

  Capture capture_;
  uint64_t bytes_ = 0;
  uint64_t pieces_ = 0;  // lines, and their parts between CRs
  bool cr_ends_lines_ = false;
  LineSplitter splitter_;
  Sieve sieve_{all_cues(), kPromptMarker, [this](std::string_view text) { read_block(text); }};
  bool skimmed_ = false;
  uint64_t plain_lines_ = 0;  // since the last with a cue or a label
  uint64_t awake_lines_ = kAwakeLines;
  bool has_benchmark_ = false;
  bool reads_every_line_ = false;
  bool holds_a_boot_ = false;  // so it is the whole machine's journal, with every service's errors
  JsonBlock json_;
  std::array<JsonBlock, 3> inner_json_;  // one for each depth of wrapping
  size_t wrappers_ = 0;
  std::string json_label_;
  std::string block_host_;
  std::string heading_;  // the next block's host, if a rule follows
  bool after_rule_ = false;
  bool has_plain_text_ = false;  // outside any JSON value
  LogRecordReader records_{[this](std::string_view line, bool after_cr) { read_unwrapped(line, after_cr); }};
  BenchmarkReader benchmarks_;
  Readers readers_ = make_readers(Scope::whole_text);
  LibraryLogReader log_;  // gets the lines that the other readers leave
};

}  // namespace

bool Capture::recognised() const {
  // Each reader's results are a list of records.
  bool found = !log.empty();
  for_each_field(*this, [&]<typename Member>(const Marks& /*field*/, const Member& member) {
    if constexpr (requires { requires Record<typename Member::value_type>; })
      found = found || !member.empty();
  });
  return found;
}

Result<Capture> read_capture(const std::string& path) {
  return read_capture([&](const auto& sink) { return stream_input(path, sink); });
}

Result<Capture> read_capture(const TextSource& source) {
  CaptureReader reader;
  // One of railcheck's documents on one line, as `jq -c` leaves it, may be longer than any line of a log.
  std::string document;
  constexpr size_t kLongestExcerpt = 16 * kKiB;
  std::string opening;
  const Result<> read = source([&](std::string_view text) -> Result<> {
    opening += text.substr(0, kLongestExcerpt - opening.size());
    if (document.empty() && (reader.started() || !text.starts_with("{\"schema\""))) return reader.feed(text);
    document += text;
    if (document.size() <= kMaxDocumentBytes) return {};
    return fail("larger than the limit of {}", format_bytes(kMaxDocumentBytes));
  });
  if (!read && !reader.started()) return Failure(read.error());
  if (!document.empty()) return Capture{.own_document = std::move(document)};
  // What has come so far is judged: only Ctrl-C ends `kubectl logs --follow`.
  if (!read) reader.stop(read.error().message);
  Capture capture = reader.take();
  if (!read || opening.size() == kLongestExcerpt || !lacks_its_error(capture)) return capture;
  // People quote an error without the prefix that gave its level.
  CaptureReader again;
  again.trust_bare_lines();
  TRY(again.feed(opening));
  return again.take();
}

Capture parse_capture(std::string_view text) {
  CaptureReader reader;
  if (const Result<> read = reader.feed(text); !read) reader.stop(read.error().message);
  return reader.take();
}

std::string capture_to_json(const Capture& capture) { return to_json(capture, JsonStyle::indented); }

}  // namespace railcheck::parsers
