#include "parsers/line_writers.h"

#include "base/text.h"
#include "parsers/lines.h"

namespace railcheck::parsers {
namespace {

constexpr size_t kMostWriterHosts = 1024;
constexpr size_t kMostWriters = 16 * kMostWriterHosts;
constexpr size_t kLongestWriterHost = 253;

size_t process_key(std::string_view host, std::string_view pid) {
  size_t key = std::hash<std::string_view>()(host);
  for (const char digit : pid) key = (key * 10) + static_cast<size_t>(digit);
  return key;
}

// The longest of `hosts` that the word ends in.
std::string_view known_ending(std::string_view word, const Strings& hosts) {
  std::string_view longest;
  for (const std::string& host : hosts) {
    if (host.size() > longest.size() && word.ends_with(host)) longest = host;
  }
  return longest;
}

}  // namespace

size_t glued_length(std::string_view word, const Strings& hosts) {
  if (const std::string_view host = known_ending(word, hosts); !host.empty())
    return word.size() - host.size();
  for (const std::string_view column : {"-1", "N/A", "0e+00", "0"}) {
    if (word.starts_with(column)) return column.size();
  }
  return 0;
}

LineWriter writer_ending(std::string_view head) {
  for (size_t colon = head.rfind(':'); colon != std::string_view::npos && colon > 0;) {
    const size_t previous = head.rfind(':', colon - 1);
    if (previous == std::string_view::npos || previous == 0) break;
    size_t start = previous;
    const auto in_name = [](char c) { return c > ' ' && c != '[' && c != ']' && c != ':'; };
    while (start > 0 && in_name(head[start - 1])) --start;
    const std::string_view host = head.substr(start, previous - start);
    const std::string_view pid = head.substr(previous + 1, colon - previous - 1);
    const bool has_pid =
        !pid.empty() && is_digit(pid.front()) && all_of(pid, [](char c) { return is_digit(c) || c == ' '; });
    if (has_pid && !all_of(host, is_digit)) return {host, pid};
    colon = previous;
  }
  return {};
}

std::string_view LineWriters::host_ending(std::string_view head, bool opens) {
  const LineWriter writer = writer_ending(head);
  if (writer.host.empty() || processes_.size() >= kMostWriters ||
      processes_.contains(process_key(writer.host, writer.pid)))
    return writer.host;
  const std::string_view host =
      mended(writer, trim(head.substr(0, static_cast<size_t>(writer.host.data() - head.data()))), opens);
  processes_.insert(process_key(host, writer.pid));
  if (hosts_.size() < kMostWriterHosts && host.size() <= kLongestWriterHost) add_unique(hosts_, host);
  return host;
}

// One real name may end in another, as "big-gpu-1" does in "gpu-1", so each rule needs a further sign.
std::string_view LineWriters::mended(const LineWriter& writer, std::string_view before, bool opens) const {
  const std::string_view word = writer.host;
  if (has(hosts_, word)) return word;
  // A table's row has no time of day.
  if (numbers_in(before).size() >= 2 && !contains(before, ":"))
    return word.substr(glued_length(word, hosts_));
  for (const std::string& host : hosts_) {
    // Short pids are alike in every container.
    if (!opens && writer.pid.size() >= 4 && (word.ends_with(host) || host.ends_with(word)) &&
        processes_.contains(process_key(host, writer.pid)))
      return host;
    // The hosts of a cluster begin alike, so the start of a line that was cut off shows as a second start.
    const std::string_view start = word.substr(0, 4);
    if (word.size() >= host.size() + start.size() && host.starts_with(start) &&
        word.substr(word.size() - host.size()).starts_with(start) &&
        (!opens || word[word.size() - host.size() - 1] != '-'))
      return word.substr(word.size() - host.size());
  }
  const std::string_view host = known_ending(word, hosts_);
  if (host.empty()) return word;
  const bool follows_label = before.empty() || contains(":[]|", before.substr(before.size() - 1));
  const bool hyphenated = word[word.size() - host.size() - 1] == '-';
  return !is_alphanumeric(word.front()) || (!opens && !follows_label && !hyphenated) ? host : word;
}

}  // namespace railcheck::parsers
