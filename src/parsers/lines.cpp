#include "parsers/lines.h"

#include "base/secrets.h"
#include "base/text.h"

namespace railcheck::parsers {
namespace {

// The length of the colour code that text starts with, or 0. A paste often loses the escape character, or
// spells it out.
size_t colour_code_length(std::string_view text) {
  size_t start = 0;
  for (const std::string_view escape : {"\x1b", "^[", "\\x1b", "\\u001b", "\\033", "#033"}) {
    if (text.starts_with(escape)) start = escape.size();
  }
  if (!text.substr(start).starts_with('[')) return 0;
  const size_t end = text.substr(0, 32).find_first_not_of("0123456789;?", start + 1);
  if (end == std::string_view::npos) return 0;
  return start > 0 || (text[end] == 'm' && end > 1 && end < 12) ? end + 1 : 0;
}

// Whether a colour code could have this bracket. It spares most lines the closer look.
bool may_be_colour(std::string_view text, size_t bracket) {
  const char before = bracket > 0 ? text[bracket - 1] : ' ';
  if (before == '\x1b' || before == '^' || before == 'b' || text.substr(0, bracket).ends_with("033"))
    return true;
  size_t end = bracket + 1;
  while (end < text.size() && (is_digit(text[end]) || text[end] == ';' || text[end] == '?')) ++end;
  return end < text.size() && text[end] == 'm';
}

std::string_view without_colour(std::string_view text, std::string& plain) {
  const std::string_view whole = text;
  for (size_t at = 0; (at = text.find('[', at)) != std::string_view::npos;) {
    size_t length = 0;
    // The longest spelling of the escape character is six bytes.
    size_t start = at - std::min<size_t>(at, 6);
    if (at > 0 && text[at - 1] == '\x1b') start = at - 1;
    if (may_be_colour(text, at)) {
      while (start <= at && (length = colour_code_length(text.substr(start))) == 0) ++start;
    }
    ++at;
    if (length == 0) continue;
    plain.reserve(whole.size());
    plain += text.substr(0, start);
    text.remove_prefix(start + length);
    at = 0;
  }
  return text.size() == whole.size() ? whole : plain.append(text);
}

// As trim(), but at no cost for a line that has no space around it.
std::string_view trimmed(std::string_view text) {
  return !text.empty() && text.front() > ' ' && text.back() > ' ' ? text : trim(text);
}

bool made_of(std::string_view text, std::string_view characters) {
  return !text.empty() && text.find_first_not_of(characters) == std::string_view::npos;
}

bool is_in_time_stamp(char c) {
  return (c >= '0' && c <= ':') || c == '-' || c == '.' || c == 'T' || c == 'Z' || c == '+';
}

// The length of one launcher's prefix, or 0.
size_t prefix_length(std::string_view line) {
  if (line.starts_with('>')) return 1;  // quoted in a ticket
  std::string_view word = line.substr(0, line.find(' '));
  word = word.substr(0, word.find('\t'));
  if (word.starts_with('[')) {
    const size_t stream = word.find(">:");  // mpirun: [1,0]<stdout>:
    if (stream != std::string_view::npos && contains(word, "]<std")) return stream + 2;
    if (word.starts_with("[pod/") && word.ends_with(']')) return word.size();
    const size_t close = word.find("]:");  // torchrun: [rank0]:
    if (close != std::string_view::npos) return close + 2;
  }
  if (word.size() >= 19 && word[10] == 'T' && all_of(word, is_in_time_stamp)) {
    const std::string_view rest = line.substr(word.size());    // the container runtime: TIME stdout F
    if (contains(rest.substr(0, 100), " kernel: ")) return 0;  // the kernel log's reader needs the time
    return word.size() + (rest.starts_with(" stdout F") || rest.starts_with(" stderr F") ? 9 : 0);
  }
  if (line.size() > 16 && word.size() == 3 && line[9] == ':' && made_of(line.substr(4, 11), "0123456789: ")) {
    const size_t close = line.find("]:");  // journalctl: Jan 02 03:04:05 HOST UNIT[PID]:
    if (close != std::string_view::npos && split_words(line.substr(0, close)).size() == 5) return close + 2;
  }
  if (line.starts_with('(')) {  // Ray and vLLM: (Worker pid=12)
    const size_t close = line.find(')');
    if (close != std::string_view::npos && contains(line.substr(0, close), "pid=")) return close + 1;
  }
  return 0;
}

void read_prefix(std::string_view prefix, LineTag& tag) {
  const auto up_to = [&](size_t start, char end) {
    return prefix.substr(start, prefix.find(end, start) - start);
  };
  if (prefix.starts_with("[pod/")) {
    prefix.remove_suffix(1);
    tag.sender = up_to(5, '/');
    tag.whole_log = true;
  } else if (prefix.ends_with(">:")) {
    tag.sender = up_to(prefix.find(',') + 1, ']');
  } else if (prefix.starts_with("[rank")) {
    tag.process = up_to(5, ']');
  } else if (const size_t address = prefix.find(", ip="); address != std::string_view::npos) {
    tag.process = up_to(address + 5, ')');
  }
}

}  // namespace

void LineSplitter::finish() {
  if (!line_.empty()) sink_(std::exchange(line_, {}), after_cr_);
}

void LineSplitter::feed(std::string_view text) {
  // Each kind of line end is searched for once, however many of the other kind come before it.
  size_t next_cr = text.find('\r');
  size_t next_lf = text.find('\n');
  for (size_t start = 0; start < text.size();) {
    if (after_cr_ && line_.empty() && text[start] == '\n') {
      after_cr_ = false;
      ++start;
      continue;
    }
    if (next_cr < start) next_cr = text.find('\r', start);
    if (next_lf < start) next_lf = text.find('\n', start);
    const size_t end = std::min({next_cr, next_lf, text.size()});
    const size_t room = kMaxLineBytes - line_.size();
    if (end - start > room && !std::exchange(overlong_, true)) ++overlong_lines_;
    const std::string_view part = text.substr(start, std::min(end - start, room));
    if (end == text.size() || !line_.empty()) line_ += part;
    if (end == text.size()) return;
    start = end + 1;
    sink_(line_.empty() ? part : line_, std::exchange(after_cr_, end == next_cr));
    line_.clear();
    overlong_ = false;
  }
}

std::string clean_line(std::string_view line) {
  std::string scratch;
  LineTag tag;
  return std::string(clean_line(line, scratch, tag));
}

std::string_view clean_line(std::string_view line, std::string& scratch, LineTag& tag) {
  std::string_view text = without_colour(line, scratch);
  constexpr std::string_view kNul{"\0", 1};  // a crash or a rotation leaves runs of them in a log
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";  // what a browser makes of a table's padding
  if (text.find(kNul.front()) != std::string_view::npos) text = scratch = replace_all(text, kNul, "");
  if (text.find(kNoBreakSpace) != std::string_view::npos)
    text = scratch = replace_all(text, kNoBreakSpace, " ");
  text = trimmed(text);
  // mpirun tags each piece that a rank writes, and nccl-tests writes a row in three.
  if (const std::string_view first = text.substr(0, text.starts_with('[') ? prefix_length(text) : 0);
      first.ends_with(">:") && contains(text.substr(first.size()), first))
    text = scratch = std::string(first) + replace_all(text.substr(first.size()), first, " ");
  constexpr int kMostPrefixes = 8;
  for (int i = 0; i < kMostPrefixes; ++i) {
    const size_t length = prefix_length(text);
    if (length == 0) break;
    read_prefix(text.substr(0, length), tag);
    text = trim(text.substr(length));
  }
  return text;
}

LabelledLine split_label(std::string_view line) {
  const auto in_name = [](char c) { return is_alphanumeric(c) || c == '-' || c == '.' || c == '_'; };
  const auto end = static_cast<size_t>(std::find_if_not(line.begin(), line.end(), in_name) - line.begin());
  const std::string_view rest = line.substr(end);
  if (end > 0 && (rest == ":" || rest.starts_with(": ") || rest.starts_with(":\t")))
    return {line.substr(0, end), trim(rest.substr(1))};
  if (end > 0 && !rest.starts_with(':') && trimmed(rest).starts_with("| "))
    return {line.substr(0, end), trim(trim(rest).substr(1))};
  // iperf3 numbers its streams alike, but three wide.
  const size_t close = line.starts_with('[') ? line.substr(0, 5).find("] ") : std::string_view::npos;
  if (close != std::string_view::npos && made_of(line.substr(1, close - 1), "0123456789"))
    return {line.substr(1, close - 1), trim(line.substr(close + 1))};
  return {"", line};
}

std::optional<std::string_view> text_after(std::string_view line, std::string_view marker) {
  const size_t at = line.find(marker);
  if (at == std::string_view::npos) return std::nullopt;
  return trim(line.substr(at + marker.size()));
}

std::string_view word_after(std::string_view line, std::string_view marker) {
  constexpr size_t kLongestWord = 256;
  std::string_view rest = text_after(line, marker).value_or("");
  rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(" \t:=\"'")));
  return rest.substr(0, std::min(kLongestWord, rest.find_first_of(" \t,\"'")));
}

std::optional<double> number_after(std::string_view line, std::string_view marker) {
  const std::string_view word = word_after(line, marker);
  const std::optional<double> whole = parse_double(word);
  return whole ? whole : leading_number(word);
}

std::optional<double> as_figure(std::optional<double> number) {
  return number && *number >= 0 && *number < 1e15 ? number : std::nullopt;
}

std::vector<double> numbers_in(std::string_view line) {
  std::vector<double> longest;
  std::vector<double> run;
  for (const std::string_view word : split_words(line)) {
    if (const std::optional<double> number = as_figure(parse_double(word))) {
      run.push_back(*number);
    } else {
      if (run.size() > longest.size()) longest = run;
      run.clear();
    }
  }
  return run.size() > longest.size() ? run : longest;
}

uint64_t to_count(double number) { return static_cast<uint64_t>(std::clamp(number, 0.0, 0x1p62)); }
int to_index(double number) { return static_cast<int>(std::clamp(number, 0.0, 0x1p30)); }

namespace {

std::string excerpt_of_length(std::string_view line, size_t longest) {
  std::string text;
  const std::string start = without_secrets(line).substr(0, 4 * longest);
  for (const std::string_view word : split_words(start)) {
    text.append(text.empty() ? "" : " ").append(word);
  }
  return text.size() > longest ? text.substr(0, longest) + "..." : text;
}

}  // namespace

std::string excerpt(std::string_view line) { return excerpt_of_length(line, 300); }

std::string error_excerpt(std::string_view line) { return excerpt_of_length(line, 450); }

}  // namespace railcheck::parsers
