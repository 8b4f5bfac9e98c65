#include "parsers/library_log.h"

#include "base/text.h"
#include "parsers/error_lines.h"
#include "parsers/lines.h"

namespace railcheck::parsers {
namespace {

constexpr std::string_view kVia = "via ";
constexpr size_t kMostNames = 1024;
constexpr size_t kLongestName = 253;

void remember(Strings& names, std::string_view name) {
  if (!name.empty() && name.size() <= kLongestName && names.size() < kMostNames) add_unique(names, name);
}

void count_channel(LibraryLog& log, std::string_view route) {
  if (route.empty() || route.front() != 'N' || !route.starts_with("NET/")) {
    ++log.local_channels;
    return;
  }
  ++log.net_channels;
  if (contains(route, "GDRDMA")) {
    ++log.gdr_channels;
    return;
  }
  const std::vector<std::string_view> parts = split(trim(route), '/');
  if (parts[1] == "Socket") {
    ++log.socket_channels;
  } else if (parts.size() < 3 || (parts.size() > 3 && parts[3] != "Shared") ||
             parts[2].find_first_not_of("0123456789()") != std::string_view::npos) {
    ++log.garbled_channels;
  }
}

void add_names(Strings& names, const Strings& more) {
  for (const std::string& name : more) remember(names, name);
}

void add_events(std::vector<LogEvent>& events, const std::vector<LogEvent>& more) {
  for (const LogEvent& event : more) {
    LogEvent* same = find_where(events, [&](const LogEvent& seen) { return seen.symptom == event.symptom; });
    if (same == nullptr) {
      events.push_back(event);
      continue;
    }
    same->count += event.count;
    for (Strings LogEvent::* names : {&LogEvent::hosts, &LogEvent::devices, &LogEvent::peers})
      add_names(same->*names, event.*names);
  }
}

}  // namespace

std::string library_log_cues() {
  return join(
      {log_error_cues(), job_log_cues(), complaint_markers().expression(), "[NR]CCL version |using nccl==",
       // What read_nccl_info() looks for, but for the channels.
       "Init START|Init COMPLETE|nNodes |INFO Connected |Using network |: Using |No device found"},
      "|");
}

void add_library_facts(LibraryLog& all, const LibraryLog& one) {
  for (Strings LibraryLog::* names :
       {&LibraryLog::libraries, &LibraryLog::hosts, &LibraryLog::networks, &LibraryLog::socket_hosts})
    add_names(all.*names, one.*names);
  for (uint64_t LibraryLog::* count :
       {&LibraryLog::net_channels, &LibraryLog::gdr_channels, &LibraryLog::socket_channels,
        &LibraryLog::garbled_channels, &LibraryLog::local_channels, &LibraryLog::nccl_warnings})
    all.*count += one.*count;
  if (all.version.empty()) all.version = one.version;
  if (!one.hcas.empty())
    all.fewest_hcas = all.hcas.empty() ? one.fewest_hcas : std::min(all.fewest_hcas, one.fewest_hcas);
  if (one.hcas.size() > all.hcas.size()) all.hcas = one.hcas;
  all.no_ib_device = all.no_ib_device || one.no_ib_device;
  all.nodes = std::max(all.nodes, one.nodes);
  add_events(all.events, one.events);
  add_events(all.hints, one.hints);
}

uint64_t LibraryLogReader::count_line() {
  return std::exchange(keeps_number_, false) && lines_ > 0 ? lines_ : ++lines_;
}

// A terminal or a mail program folds a long line, so an error is held until the next message begins.
void LibraryLogReader::feed(std::string_view line, const LineTag& tag) {
  constexpr size_t kMostFolds = 4;
  const uint64_t number = count_line();
  const bool ends_early = contains(line.substr(line.size() - std::min<size_t>(line.size(), 8)), "NCCL");
  if (!tag.notable && !ends_early && folded_.empty()) return read_line(line, number, tag);
  const LogLevel level = contains(line, kNcclInfo) ? LogLevel::info : level_of(line).level;
  const bool complains = level != LogLevel::info && complaint_in(line);
  const bool is_rest = level == LogLevel::none && !complains && !line.ends_with("Last error:");
  if (folded_.empty() || folded_.size() > kMostFolds || !is_rest || tag.sender != folded_sender_) {
    read_folded();
    if (!complains && level != LogLevel::error && !ends_early) return read_line(line, number, tag);
    folded_sender_ = tag.sender;
    folded_whole_log_ = tag.whole_log;
  }
  folded_.push_back({std::string(line), std::string(tag.process), tag.time, number});
}

void LibraryLogReader::read_folded() {
  if (folded_.empty()) return;
  // A fold falls between two words, or inside one.
  std::string best = folded_.front().text;
  std::string spaced = best;
  std::string glued = best;
  size_t used = 1;
  for (size_t i = 1; i < folded_.size(); ++i) {
    const LabelledLine rest = split_label(folded_[i].text);
    const std::string_view text = rest.label == folded_sender_ ? rest.text : folded_[i].text;
    const std::string shorter = best;
    spaced.append(" ").append(text);
    glued.append(text);
    const LogError* of_spaced = error_on_line(spaced);
    const bool spaced_is_no_better =
        of_spaced == error_on_line(shorter) || (of_spaced != nullptr && of_spaced->is_unknown());
    const bool inside_word =
        says_more(glued, shorter) &&
        (!says_more(spaced, shorter) || (spaced_is_no_better && error_on_line(glued) != of_spaced));
    if (!inside_word && !says_more(spaced, shorter)) continue;
    best = spaced = glued = inside_word ? glued : spaced;
    used = i + 1;
  }
  for (size_t i = 0; i < folded_.size(); ++i) {
    const HeldLine& held = folded_[i];
    const LineTag tag{folded_sender_, folded_whole_log_, held.process, held.time};
    if (i == 0 || i >= used) {
      read_line(i == 0 ? best : held.text, held.number, tag);
    } else {
      streams_.begin_line(held.text, held.number, tag);
      streams_.job().feed(held.text, held.number, tag.sender);
    }
  }
  folded_.clear();
}

// Each of a host's ranks prints the same choices, and again for each communicator.
bool LibraryLogReader::is_repeated(std::string_view line, size_t marker) {
  const std::string_view message = line.substr(marker + kNcclInfo.size());
  if (message.starts_with("Connected all ") || contains(message, "Init ")) return false;
  const std::hash<std::string_view> hash;
  if (known_messages_.size() >= 64 * kMostNames) known_messages_.clear();
  return !known_messages_.insert(hash(message) - (3 * hash(writer_ending(line.substr(0, marker)).host)))
              .second;
}

bool LibraryLogReader::skim(std::string_view line, size_t plain_length) {
  if (!folded_.empty() || lines_ < last_error_line_ || streams_.job().awaits_sign_of_life()) return false;
  const size_t marker = line.find(kNcclInfo);
  if (plain_length < line.size() && (marker > plain_length || !is_repeated(line, marker))) return false;
  streams_.pass_line(count_line());
  if (marker != std::string_view::npos) {
    log_.last_info_line = lines_;
    const size_t via = line.find(kVia, marker + kNcclInfo.size());
    if (via != std::string_view::npos) count_channel(log_, line.substr(via + kVia.size()));
  } else if (line.find(kPromptMarker) == std::string_view::npos) {
    streams_.add_sign(streams_.job().feed_routine(line, lines_, ""), line, {});
  }
  return true;
}

void LibraryLogReader::skip() {
  read_folded();
  count_line();
}

LibraryLog LibraryLogReader::take() {
  read_folded();
  process_.transport.network_connections = static_cast<int>(log_.net_channels);
  process_.transport.gpudirect_connections = static_cast<int>(log_.gdr_channels);
  log_.streams = streams_.take(!log_.libraries.empty(), log_.job);
  return std::move(log_);
}

void LibraryLogReader::read_line(std::string_view line, uint64_t number, const LineTag& tag) {
  number_ = number;
  if (contains(line, kPromptMarker)) return;
  streams_.begin_line(line, number_, tag);
  if (!tag.notable && number_ != last_error_line_) return read_routine(line, tag);
  JobLogReader& job = streams_.job();
  if (line.ends_with("Last error:") && !log_.libraries.empty()) last_error_line_ = number_ + 1;
  for (const std::string_view marker : {"NCCL version ", "RCCL version ", "using nccl=="}) {
    if (!parse_uint(word_after(line, marker).substr(0, 1))) continue;
    if (log_.version.empty()) log_.version = word_after(line, marker);
    remember(log_.libraries, marker.starts_with('R') ? "RCCL" : "NCCL");
  }
  if (const LogError* hint = match_hint(line)) {
    record(hint, "", "", line, tag);
    if (hint->id == kRoutineWarningHint) return;
  }
  if (const std::optional<Complaint> complaint = complaint_in(line)) {
    const bool is_rccl = contains(line, "/rccl/");
    const std::string_view library = is_rccl ? "RCCL" : complaint->library;
    const std::string_view host = writers_.host_ending(line.substr(0, line.find(complaint->marker)));
    remember(log_.libraries, library);
    remember(log_.hosts, host);
    if (complaint->marker == "NCCL WARN") {
      ++log_.nccl_warnings;
      if (process_.first_warning.empty())
        process_.first_warning = text_after(line, "NCCL WARN ").value_or("");
    }
    if (complaint->error && !contains(line, "retrying")) job.feed_known_error(line, number_);
    record(error_on_line(line), library, host, line.substr(line.find(complaint->marker)), tag);
  } else if (const size_t marker = line.find(kNcclInfo); marker != std::string_view::npos) {
    read_nccl_info(line, marker);
  } else if (contains_any(line, {"UCX  INFO", "UCX  DIAG", "UCX  DEBUG"})) {
    remember(log_.libraries, "UCX");
  } else if (const LogError* error =
                 number_ == last_error_line_ ? match_error_line(line) : match_any_line(line)) {
    if (level_of(line).level >= LogLevel::error) job.feed_known_error(line, number_);
    record(error, "", "", line, tag);
  } else {
    read_own_line(line, tag);
  }
}

// A line of the program's, its shell's or its launcher's.
void LibraryLogReader::read_own_line(std::string_view line, const LineTag& tag) {
  const LineSign sign = streams_.job().feed(line, number_, tag.sender);
  const LogError* known = sign >= LineSign::error ? match_error_line(line) : nullptr;
  if (known != nullptr) return record(known, "", "", line, tag, sign);
  if (trusts_bare_lines_ && sign == LineSign::none) known = bare_error(line);
  if (known != nullptr) return record(known, "", "", line, tag, LineSign::error);
  streams_.add_sign(sign, line, tag);
}

void LibraryLogReader::read_routine(std::string_view line, const LineTag& tag) {
  if (const size_t marker = line.find(kNcclInfo); marker != std::string_view::npos)
    return read_nccl_info(line, marker);
  streams_.add_sign(streams_.job().feed_routine(line, number_, tag.sender), line, tag);
}

void LibraryLogReader::read_nccl_info(std::string_view line, size_t marker) {
  using namespace std::string_view_literals;
  const std::string_view message = line.substr(marker + kNcclInfo.size());
  const std::string_view host = writers_.host_ending(
      line.substr(0, marker),
      starts_with_any(message, {"NCCL version"sv, "Bootstrap"sv, "cudaDriverVersion"sv}));
  const size_t key = std::hash<std::string_view>()(host) + streams_.current();
  if (known_hosts_.size() < 16 * kMostNames && known_hosts_.insert(key).second) {
    if (!has(log_.libraries, "RCCL")) remember(log_.libraries, "NCCL");
    remember(log_.hosts, host);
    streams_.add_host(host);
  }
  log_.last_info_line = number_;
  if (const size_t via = message.find(kVia); via != std::string_view::npos)
    return read_channel(message.substr(0, via), message.substr(via + kVia.size()));
  const bool complete = contains(message, "Init COMPLETE");
  if (complete || message.starts_with("Connected all ")) {
    streams_.job().feed_connected(number_);
    streams_.add_sign(LineSign::connected, line, {});
  }
  if (complete) {
    std::erase(log_.starting_hosts, host);
    streams_.add_rank(message, host);
  } else if (contains(message, "Init START")) {
    remember(log_.starting_hosts, host);
    streams_.add_rank(message, host);
  } else if (message.starts_with("comm ")) {
    log_.nodes = std::max(log_.nodes, to_index(number_after(message, "nNodes ").value_or(0)));
  } else if (message.starts_with("Connected NVLS")) {
    remember(process_.transport.routes, "NVLS");
  } else if (contains(message, "Using ")) {
    read_nccl_choice(message, host);
  } else if (contains_any(message, {"NET/IB : No device found", "Failed to open libibverbs"})) {
    log_.no_ib_device = true;
  }
}

void LibraryLogReader::read_nccl_choice(std::string_view message, std::string_view host) {
  // "Bootstrap: Using eth0:192.0.2.1<0>", and likewise after "OOB" and in the list of NET/Socket.
  for (const std::string_view word :
       contains(message, "<") ? split_words(message) : std::vector<std::string_view>{}) {
    if (word.ends_with('>')) streams_.add_alias(word.substr(word.find(':') + 1), host);
  }
  if (const std::optional<std::string_view> network = text_after(message, "Using network ")) {
    remember(log_.networks, *network);
    process_.transport.network = *network;
    if (*network == "Socket") remember(log_.socket_hosts, host);
  } else if (const std::optional<std::string_view> list = text_after(message, "NET/IB : Using ")) {
    Strings hcas;
    for (const std::string_view word : split_words(list->substr(0, list->find(';')))) {
      const std::string_view hca = text_after(word, "]").value_or("");
      if (contains(hca, "/")) remember(hcas, hca.substr(0, hca.find("/SHARP")));
    }
    // A line that other output cut into has lost its end.
    if (!contains(*list, "OOB") || hcas.empty()) return;
    log_.fewest_hcas = log_.hcas.empty() ? hcas.size() : std::min(log_.fewest_hcas, hcas.size());
    if (hcas.size() > log_.hcas.size()) log_.hcas = std::move(hcas);
  }
}

// "Channel 00/0 : 3[3] -> 8[0] [send] via NET/IBext/4(1)/GDRDMA/Shared". Other routes are "NET/AWS
// Libfabric/1", "P2P/IPC" and "direct shared memory".
void LibraryLogReader::read_channel(std::string_view message, std::string_view route) {
  if (contains(message, "> ")) {
    const std::string_view kind = route.substr(0, route.find('/'));
    remember(process_.transport.routes,
             route.starts_with("direct shared") ? "SHM" : kind.substr(0, kind.find(' ')));
  }
  count_channel(log_, route);
}

void LibraryLogReader::record(const LogError* error, std::string_view library, std::string_view host,
                              std::string_view message, const LineTag& tag, LineSign sign) {
  if (error->weight != Weight::hint || error->id == kCompilingHint)
    streams_.add_moment(error, library, host, message, tag, sign);
  // PyTorch gives the kind of NCCL's error first, and its reason after "Last error:".
  if (number_ == last_error_line_) streams_.reword(error, message);
  std::vector<LogEvent>& events = error->weight == Weight::hint ? log_.hints : log_.events;
  LogEvent* event = find_where(events, [&](const LogEvent& seen) { return seen.symptom == error; });
  if (event == nullptr) {
    event = &events.emplace_back(LogEvent{error, std::string(library), number_, error_excerpt(message)});
  }
  ++event->count;
  event->last_line = number_;
  if (error->weight == Weight::hint) return;
  remember(event->hosts, host);
  remember(event->devices, device_named(message));
  remember(event->peers, peer_named(message));
}

NcclProcessLog read_nccl_process_log(std::string_view text) {
  LibraryLogReader reader;
  for (const std::string_view line : split_lines(text)) reader.feed(line, {});
  reader.take();
  return reader.nccl_process();
}

}  // namespace railcheck::parsers
