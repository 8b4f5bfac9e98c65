#include "parsers/log_streams.h"

#include "base/ip.h"
#include "base/text.h"

namespace railcheck::parsers {
namespace {

constexpr size_t kMostStreams = 4096;
constexpr size_t kMostFacts = 32768;
constexpr size_t kMostPeers = 16;
constexpr size_t kLongestAlias = 253;
constexpr size_t kLongestLastLine = 2048;

// An address in one spelling, or a host's name, out of "192.0.2.1<9>", "[192.0.2.1]:9" or "gpu-1:9".
std::string endpoint_at(std::string_view text) {
  if (text.starts_with('[')) text.remove_prefix(1);
  text = text.substr(0, std::min(kLongestAlias, text.find_first_of(" <>[](),;%'\"")));
  while (text.ends_with('.') || text.ends_with(':')) text.remove_suffix(1);
  if (const std::optional<IpAddress> address = IpAddress::parse(text)) return address->text();
  text = text.substr(0, text.find(':'));
  return text.find_first_of("0123456789.-") == std::string_view::npos || parse_uint(text) ? ""
                                                                                          : std::string(text);
}

std::string rank_at(std::string_view text) {
  const std::optional<double> rank = leading_number(trim(text));
  return rank && *rank >= 0 ? fmt::format("rank {}", to_index(*rank)) : "";
}

// Calls add() with what `read` makes of the text after each marker.
template <typename Add>
void each_after(const Phrases& markers, std::string_view message, std::string (*read)(std::string_view),
                const Add& add) {
  std::optional<std::string_view> rest = markers.after_first(message);
  for (size_t i = 0; rest && i < kMostPeers; ++i, rest = markers.after_first(*rest)) {
    if (const std::string name = read(*rest); !name.empty()) add(name);
  }
}

void add_peers(Strings& peers, std::string_view message) {
  static const Phrases kAddresses =
      Phrases::matching({"(from|by|remote|with|to) peer:? ", "onnect(ing|ion)? to ", "remoteGids? ?",
                         "remote=", "dgid=", "(Read|Write) error ", "peer_?(addr|ip|host)[=:] ?",
                         "remote_(host|ip)'?[=:] ?'?"});
  static const Phrases kRanks =
      Phrases::matching({"(from|to|for|peer|remote) rank ", "src_rank[=:]? ?", "\\]: Ranks? "});
  const auto add = [&](const std::string& name) {
    if (peers.size() < kMostPeers) add_unique(peers, name);
  };
  each_after(kAddresses, message, endpoint_at, add);
  each_after(kRanks, message, rank_at, add);
}

// A launcher's report of a crash is about the host that it names.
std::string host_reported(std::string_view line) {
  static const Phrases kMarkers({"srun: error: ", " on node "});
  return endpoint_at(kMarkers.after_first(line).value_or(""));
}

void merge_job(JobLog& all, JobLog one) {
  if (one.crash && (!all.crash || one.crash->line < all.crash->line)) {
    all.crash = std::move(one.crash);
    all.crash_is_exception = one.crash_is_exception;
  }
  if (one.error && (!all.error || one.error->line < all.error->line)) all.error = std::move(one.error);
  for (uint64_t JobLog::* line :
       {&JobLog::last_progress_line, &JobLog::last_serving_line, &JobLog::training_start_line,
        &JobLog::training_end_line, &JobLog::shutdown_line, &JobLog::last_line})
    all.*line = std::max(all.*line, one.*line);
}

}  // namespace

size_t LogStreams::place_of(const LineTag& tag) {
  if (const size_t* known = lookup(senders_, tag.sender)) return *known;
  if (states_.size() >= kMostStreams || tag.sender.size() > kLongestAlias) return 0;
  State& state = states_.emplace_back();
  state.stream.sender = tag.sender;
  state.stream.whole_log = tag.whole_log;
  if (tag.whole_log) {
    state.job = jobs_.size();
    jobs_.emplace_back();
  }
  return senders_[state.stream.sender] = states_.size() - 1;
}

void LogStreams::begin_line(std::string_view line, uint64_t number, const LineTag& tag) {
  if (tag.sender != stream().sender) current_ = place_of(tag);
  State& state = states_[current_];
  state.stream.last.line = number_ = number;
  state.stream.last.text = line.substr(0, kLongestLastLine);
  timed_ = tag.time.has_value();
  if (timed_) note_time(*tag.time);
}

void LogStreams::note_time(double time) {
  State& state = states_[current_];
  state.stream.last_time = time;
  for (const size_t place : state.untimed) state.stream.moments[place].latest = time;
  state.untimed.clear();
}

void LogStreams::add_host(std::string_view host) {
  if (!host.empty() && host.size() <= kLongestAlias && ++facts_ < kMostFacts)
    add_unique(stream().hosts, host);
}

void LogStreams::add_alias(std::string_view alias, std::string_view host) {
  const std::string name = alias.starts_with("rank ") ? std::string(alias) : endpoint_at(alias);
  if (name.empty() || facts_ >= kMostFacts) return;
  const auto [entry, added] = stream().aliases.try_emplace(name);
  facts_ += added ? 1 : 0;
  if (entry->second.empty()) entry->second = host.substr(0, kLongestAlias);
}

// "comm 0x1 rank 3 nranks 16 cudaDev 3 busId 1 commId 0x2 - Init COMPLETE". A smaller communicator numbers
// its ranks anew.
void LogStreams::add_rank(std::string_view message, std::string_view host) {
  const int ranks = to_index(number_after(message, "nranks ").value_or(0));
  Communicator& largest = stream().communicator;
  if (ranks == 0 || ranks < largest.ranks) return;
  const int rank = to_index(number_after(message, "rank ").value_or(0));
  if (ranks > largest.ranks) {
    facts_ -=
        std::erase_if(stream().aliases, [](const auto& alias) { return alias.first.starts_with("rank "); });
    largest = {.id = std::string(word_after(message, "commId ")), .ranks = ranks, .rank = rank};
  }
  add_alias(fmt::format("rank {}", rank), host);
  if (timed_ && !largest.ready_at && contains(message, "COMPLETE") &&
      word_after(message, "commId ") == largest.id)
    largest.ready_at = stream().last_time;
}

void LogStreams::add_sign(LineSign sign, std::string_view line, const LineTag& tag) {
  if (sign == LineSign::none || sign == LineSign::error) return;
  if (sign > LineSign::error) return add_moment(nullptr, "", "", line, tag, sign);
  LogStream& own = stream();
  if (sign != LineSign::connected) own.last_serving_line = number_;
  if (sign == LineSign::started) own.last_start_line = number_;
  if (sign == LineSign::idle) return;
  own.last_work_line = number_;
  own.last_work_time = own.last_time;
}

void LogStreams::add_moment(const LogError* symptom, std::string_view library, std::string_view host,
                            std::string_view message, const LineTag& tag, LineSign sign) {
  static const Phrases kOwnAddress = Phrases::matching({"localGid ?", "local="});
  State& state = states_[current_];
  LogStream& own = state.stream;
  const std::string reported =
      host.empty() ? host_reported(message) : std::string(host.substr(0, kLongestAlias));
  const std::string process = parse_uint(tag.process) ? rank_at(tag.process) : endpoint_at(tag.process);
  // Past the limit an error is still kept, but no longer for each process.
  const std::string who = facts_ >= kMostFacts ? "" : reported.empty() ? process : reported;
  const auto [entry, added] = state.places.try_emplace({symptom, sign, who}, own.moments.size());
  if (added) own.moments.emplace_back();
  facts_ += added ? 1 : 0;
  LogMoment& moment = own.moments[entry->second];
  // The gate's refusal says more than the exit code that kubectl may print before it.
  if (added || is_gate_refusal(message) ||
      (moment.last_line < own.last_work_line && moment.last_line > own.last_start_line)) {
    moment = {.symptom = symptom,
              .sign = sign,
              .library = std::string(library),
              .text = error_excerpt(message),
              .host = reported,
              .process = process,
              .line = number_,
              .earliest = own.last_time,
              .latest = timed_ ? own.last_time : std::nullopt};
    if (!timed_ && (added || !has(state.untimed, entry->second))) state.untimed.push_back(entry->second);
    add_alias(process, host);
    each_after(kOwnAddress, message, endpoint_at, [&](const std::string& name) { add_alias(name, host); });
  }
  moment.last_line = number_;
  if (moment.peers.size() < kMostPeers) add_peers(moment.peers, message);
}

void LogStreams::reword(const LogError* symptom, std::string_view message) {
  for (LogMoment& moment : stream().moments) {
    if (moment.symptom == symptom && moment.last_line == number_) moment.text = error_excerpt(message);
  }
}

std::vector<LogStream> LogStreams::take(bool is_log, JobLog& job) {
  for (size_t i = 0; i < jobs_.size(); ++i) {
    JobLog one = jobs_[i].take(is_log);
    const auto has_crash = [&](const State& state) {
      return state.job == i && any_of(state.stream.moments, [&](const LogMoment& each) {
               return each.sign > LineSign::error || each.line > one.crash->line;
             });
    };
    if (one.crash && !any_of(states_, has_crash)) {  // a traceback that is cut off
      LogStream& own = find_where(states_, [&](const State& state) { return state.job == i; })->stream;
      own.moments.push_back({.sign = LineSign::exception,
                             .text = one.crash->text,
                             .host = one.crash->host,
                             .line = one.crash->line,
                             .last_line = one.crash->line});
    }
    merge_job(job, std::move(one));
  }
  std::vector<LogStream> streams;
  for (State& state : states_) {
    LogStream& own = state.stream;
    // A label with nothing to its name was more likely a line's first word.
    if (own.moments.empty() && own.hosts.empty() && !own.whole_log && !own.sender.empty()) continue;
    own.last.text = excerpt(own.last.text);
    if (own.last.line > 0 || !own.moments.empty()) streams.push_back(std::move(own));
  }
  return streams;
}

}  // namespace railcheck::parsers
