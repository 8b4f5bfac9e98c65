#include "parsers/job_log.h"

#include "base/text.h"
#include "parsers/lines.h"

namespace railcheck::parsers {
namespace {

// For the phrases that each line is searched for, whose lengths would be counted every time.
using namespace std::string_view_literals;

std::string_view past_separators(std::string_view text) {
  return text.substr(std::min(text.size(), text.find_first_not_of(" \t:=\"'(")));
}

// What follows the name of a counter at zero, or of a setting that is off.
bool is_nothing(std::string_view rest) {
  rest = past_separators(rest);
  const std::string word = lower(rest.substr(0, std::min<size_t>(8, rest.find_first_of(" ,;)"))));
  return word == "0" || word == "false" || word == "none" || word == "null";
}

// glog and PyTorch begin with a letter and the date: "E0102 03:04:05", "[E102 03:04:05", "[E socket.cpp:9]".
LogLevel glog_level(std::string_view word, std::string_view rest) {
  const bool dated = word.size() >= 4 && word.size() <= 9 && is_digit(word[1]) &&
                     parse_uint(word.substr(1)) && rest.size() > 2 && rest[2] == ':';
  if (!dated && (word.size() != 1 || !contains(rest.substr(0, rest.find(' ')), ".c"))) return LogLevel::none;
  if (word[0] == 'E' || word[0] == 'F') return LogLevel::error;
  return word[0] == 'W' ? LogLevel::warning : word[0] == 'I' ? LogLevel::info : LogLevel::none;
}

LogLevel level_named(std::string_view word, std::string_view rest) {
  if (const size_t tag = word.find("]:["); tag != std::string_view::npos) word.remove_prefix(tag + 2);
  if (word.starts_with('[')) word.remove_prefix(1);
  const bool keyed = word.starts_with("level=");
  if (keyed) word.remove_prefix(6);
  if (word.empty() || is_digit(word.front())) return LogLevel::none;
  if (const LogLevel level = glog_level(word, rest); level != LogLevel::none) return level;
  const std::string_view name = word.substr(0, word.find_first_of("]:("));
  const bool marked = keyed || name.size() < word.size();
  if (((name.ends_with("Error") && name != "Error") || name.ends_with("Exception")) && !contains(name, "=")) {
    return (word.ends_with(':') && !is_nothing(rest)) || (rest.empty() && !marked) ? LogLevel::exception
                                                                                   : LogLevel::none;
  }
  if (name.ends_with("Warning") && marked) return LogLevel::warning;
  // In a sentence, only capitals or a colon make a word a level.
  if (name.size() < 4 || name.size() > 8 || (!marked && name[1] >= 'a')) return LogLevel::none;
  const std::string level = lower(name);
  if (level == "info" || level == "debug" || level == "trace") return LogLevel::info;
  if (level == "warn" || level == "warning") return LogLevel::warning;
  const bool error = level == "error" || level == "fatal" || level == "critical" || level == "panic";
  const bool is_value =
      (rest.empty() && word.size() <= name.size() + 1) || is_nothing(rest) || parse_double(rest);
  return error && !is_value ? LogLevel::error : LogLevel::none;
}

// A time, a label, or the name of a process, file or logger.
bool is_line_prefix(std::string_view word) {
  if (word == "NCCL" || word == "UCX" || word == "-" || word == "|" || word.starts_with('[')) return true;
  if (word.ends_with(':') || word.ends_with(']')) return true;
  return !contains(word, "=")
             ? any_of(word, [](char c) { return is_digit(c) || c == '.'; })
             : word.starts_with("pid=") || word.starts_with("time=") || word.starts_with("ts=");
}

// Whether the line is a shell's note that a signal ended a program.
bool is_signal_report(std::string_view line, std::string_view word) {
  return line == word || (line.ends_with(word) && line.substr(0, line.size() - word.size()).ends_with(": "));
}

bool is_terminated(std::string_view line) {
  return is_signal_report(line, "Terminated") || contains(line, " Terminated  ");
}

const Phrases& crash_phrases() {
  static const Phrases kCrashes(
      {// The shell, the kernel and the C and C++ libraries.
       "Segmentation fault", "segfault at", "Segfault encountered", "core dumped", "Bus error",
       "Illegal instruction", "Floating point exception", " Killed  ", " Aborted  ", "Killed process",
       "oom-kill", "oom_kill event", "terminate called", "terminating due to", "Assertion `", "Assertion '",
       "Assertion failed", "assertion failed", "Check failed:", "double free or", "stack smashing",
       "corrupted size vs", "(): invalid ", "will now abort", "Fatal Python error", "panicked at",
       "Caught signal", "Process received signal", "Memory access fault", "illegal memory access", "SIGSEGV",
       "SIGABRT", "SIGBUS", "SIGKILL", "SIGILL", "SIGFPE", "killed by signal", "Killed by signal",
       "error while loading shared",
       // Launchers, schedulers and container runtimes.
       "exited on signal", "with non-zero status", "MPI_ABORT was invoked", "BAD TERMINATION",
       "job has been aborted", "ORTE has lost", "PRTE has lost", "Out Of Memory", "DUE TO TIME LIMIT",
       "DUE TO NODE FAILURE", "A worker died", "killed due to memory", "has been marked dead", "OOMKilled",
       "CrashLoopBackOff", "Failed with result", ": command timeout", "ssh: connect to host",
       // The gate.
       "railcheck: not starting ", "railcheck did not start "});
  return kCrashes;
}

bool says_crashed(std::string_view line) {
  const std::optional<std::string_view> rest = crash_phrases().after_first(line);
  if (rest) return !is_nothing(*rest) && !contains_any(line, {"handler for", "signal handler", "andlers"});
  return is_signal_report(line, "Killed") || is_signal_report(line, "Aborted");
}

const Phrases& exit_phrases() {
  static const Phrases kExits({"exit code", "Exit code", "Exit Code", "exitcode", "exit status",
                               "exited with code", "exited with status", "return code",
                               "code=exited, status"});
  return kExits;
}

// Empty unless the line reports an exit code other than 0.
std::optional<double> failing_exit_code(std::string_view line) {
  const std::optional<std::string_view> rest = exit_phrases().after_first(line);
  const std::optional<double> code = rest ? leading_number(past_separators(*rest)) : std::nullopt;
  return code == 0.0 ? std::nullopt : code;
}

const Phrases& error_phrases() {
  static const Phrases kErrors({" error: ", " Error: ", "CUDA error ", "Cuda error ", "HIP error ",
                                "NVRM: Xid", "command not found", " ERROR: "});
  return kErrors;
}

// "CUDA error: out of memory", but not "relative error: 0.01".
bool names_error(std::string_view line) {
  const std::optional<std::string_view> rest = error_phrases().after_first(line);
  return rest && ((!is_nothing(*rest) && !leading_number(*rest)) || contains(line, "CUDA error"));
}

// Errors that healthy jobs print as they start or refuse a client's request, and NVIDIA's tools without a
// display.
bool is_routine_error(std::string_view line) {
  return contains_any(
      line,
      {"when one has already been registered", "Failed to import Triton kernels", "pip's dependency resolver",
       "Cannot use FA version", "from LD_PRELOAD cannot be", "cupti_tracer.cc", "not a git repository",
       "going to /tmp instead", "] Error with model ", "Unable to find display on any"});
}

enum class Topic { serving, training, stopping, lost_work, stall, trouble, trained, will_train };

// Half of a server's lines say so, which makes these phrases no cues. Each begins with a rare character.
bool says_serving(std::string_view line) {
  return contains(line, "\" 200 OK"sv) || contains(line, "Avg prompt throughput"sv) ||
         contains(line, "Decode batch"sv);
}

bool says_started(std::string_view line) {
  return contains_any(line, {"Application startup complete", "server is fired up"});
}

const auto& topic_phrases() {
  using enum Topic;
  static const std::vector<std::pair<Topic, std::vector<std::string_view>>> kTopics{
      {serving, {"Application startup complete", "server is fired up"}},
      {training, {"consumed samples:"}},
      {stopping, {"Shutting down", "[shutdown]", "KeyboardInterrupt", "SIGTERM received"}},
      {lost_work,
       {"ransfer failed", "ransfer failure", "ransfer timeout after", "ransfer timed out", "KVTransferError",
        "Releasing expired KV", "atchdog timeout (", "500 Internal Server", "502 Bad Gateway",
        "504 Gateway Time"}},
      {stall,
       {"No available shared memory broadcast", "Waiting for creating a placement group", "HTTP/1.1\" 5",
        "HTTP/1.0\" 5", "503 Service Unav"}},
      {trouble,
       {" failed",         " FAILED",           "Failed to ",          "timed out",          "Timed out",
        "imeout after",    "imeout for",        "imeout wait",         "imeout while",       "imeout expired",
        "imeout exceeded", "imeout reached",    "imeout occurred",     "an exception",       "with exception",
        "Exception in ",   "handled exception", "Connection reset by", "Connection refused", "Broken pipe"}},
      {trained, {"raining complete", "raining finished", "Training done", "after training is done"}},
      {will_train,
       {"Start training", " start training", "Starting training", " starting training", "egin training",
        "eginning training", "before the start of training"}}};
  return kTopics;
}

const Phrases& any_topic() {
  static const Phrases kAll = [] {
    std::vector<std::string_view> all;
    for (const auto& entry : topic_phrases()) append(all, entry.second);
    return Phrases(std::move(all));
  }();
  return kAll;
}

// What a line speaks of, whatever its level. SGLang prints no levels, and others log a failure as INFO.
std::optional<Topic> topic_of(std::string_view line) {
  if (says_serving(line)) return Topic::serving;
  if (!any_topic().any_in(line)) return std::nullopt;
  for (const auto& [topic, phrases] : topic_phrases()) {
    if (any_of(phrases, [&](std::string_view phrase) { return contains(line, phrase); })) return topic;
  }
  return std::nullopt;
}

bool says_failed(std::string_view message) {
  for (const std::string_view start : {"Failed ", "Unable to ", "Cannot ", "Could not ", "Error "}) {
    if (message.starts_with(start)) return !message.ends_with(" 0");
  }
  return message.ends_with(" timeout") && !contains(message, "=");
}

// The program has a way round the failure, or only counts failures, or quotes a request.
bool is_excused(std::string_view line) {
  const std::optional<std::string_view> count = text_after(line, " failed");
  return (count && (is_nothing(*count) || count->starts_with('_'))) || is_routine_error(line) ||
         contains_any(lower(line), {" 0 failed", "fall back", "fallback", "falling back", "ignor", "skipping",
                                    "instead", "disabling", "address family not", "obj="}) ||
         contains_any(line, {"UserWarning: ", "FutureWarning: ", "DeprecationWarning: "});
}

bool shows_progress(std::string_view line) {
  static const Phrases kProgress({"ucceeded", "uccessfully", "Connected", "established", "Prefill batch",
                                  " loss", "loss=", "'loss'", "it/s", "s/it"});
  return kProgress.any_in(line) && !contains(line, "nsuccessfully");
}

}  // namespace

std::string job_log_cues() {
  return join(
      {crash_phrases().expression(), exit_phrases().expression(), error_phrases().expression(),
       any_topic().expression(),
       // The levels of level_named() that are errors.
       "ERROR|[Ee]rror|FATAL|[Ff]atal|CRITICAL|[Cc]ritical|PANIC|[Pp]anic|Exception",
       R"([EF]\d{3,8} ..:|[EF] [^ \n]*\.c)",
       // A shell's note of a signal, a traceback, and says_failed().
       "Killed|Aborted|Terminated|Traceback|what\\(\\): |Failed |Unable to |Cannot |Could not | timeout"},
      "|");
}

bool is_from_other_service(std::string_view line) {
  static const Phrases kJournal = Phrases::matching({R"(\d\d:\d\d:\d\d\S* \S+ \S+\[\d+\]: )"});
  static const Phrases kOfJob = Phrases::matching(
      {"(?i:python|vllm|sglang|torch|[nr]ccl|ucx|nixl|nvshmem|cuda|nvidia|slurm|raylet|mpi[re]|traceback)",
       "[a-z]Error"});
  return kJournal.any_in(line) && !kOfJob.any_in(line);
}

bool is_from_x_server(std::string_view line) {
  const size_t end = line.starts_with('[') ? line.find_first_not_of(" .0123456789", 1) : 0;
  return end > 0 && end < line.size() && starts_with_any(line.substr(end), {"] (EE) ", "] (WW) "});
}

bool is_gate_refusal(std::string_view line) {
  return contains_any(line, {"railcheck: not starting", "railcheck did not start"});
}

LevelledLine level_of(std::string_view line) {
  constexpr int kMostPrefixWords = 12;
  LevelledLine found{.message = line};
  int names = 0;  // plain words that may be a logger's or a container's name
  for (int i = 0; i < kMostPrefixWords && !line.empty(); ++i) {
    const std::string_view word = line.substr(0, line.find(' '));
    const std::string_view rest = trim(line.substr(word.size()));
    const LogLevel level = level_named(word, rest);
    const bool unlevelled = found.level == LogLevel::none;
    if (level == LogLevel::exception) return {level, line};
    if (unlevelled && (level == LogLevel::info || level == LogLevel::warning)) return {level, rest};
    if (level == LogLevel::error) {
      // A logger puts its level before each line of a traceback, so an exception may still follow.
      found.level = level;
      names = 0;
    } else if (!is_line_prefix(word)) {
      const bool is_name = rest.starts_with("| ") || rest.starts_with("- ") || word.starts_with('(') ||
                           rest.starts_with("ERROR ") || rest.starts_with("INFO ");
      if (!unlevelled || !is_name || ++names > 2) break;
    }
    line = rest;
    if (names == 0) found.message = rest;
  }
  return found;
}

void JobLogReader::feed_known_error(std::string_view line, uint64_t number) {
  if (!log_.error) log_.error = {number, excerpt(line)};
}

void JobLogReader::feed_connected(uint64_t number) {
  log_.last_progress_line = number;
  last_words_.reset();
}

LineSign JobLogReader::feed_routine(std::string_view line, uint64_t number, std::string_view sender) {
  if (last_words_ || line.starts_with('"')) return feed(line, number, sender);
  log_.last_line = number;
  return says_serving(line) ? read_serving(line, number) : LineSign::none;
}

LineSign JobLogReader::feed(std::string_view line, uint64_t number, std::string_view sender) {
  if (line.starts_with('"')) return LineSign::none;  // a member of a JSON value
  log_.last_line = number;
  const auto quoted = [&] {
    return QuotedLine{number, excerpt(line), parse_uint(sender) ? "" : excerpt(sender)};
  };
  const auto [level, message] = level_of(line);
  std::optional<Topic> topic = topic_of(line);
  if (topic == Topic::will_train) {
    log_.training_start_line = number;
    topic.reset();  // it tells of neither trouble nor progress
  }
  const bool stopping = log_.shutdown_line > 0;
  const bool serious = level != LogLevel::info && level != LogLevel::warning;
  const std::optional<double> code = failing_exit_code(line);
  const bool was_stopped =
      code == 143.0 || code == 130.0 || code == -15.0 || code == -2.0;  // SIGTERM, SIGINT
  if ((code && !was_stopped && level != LogLevel::warning) ||
      (level != LogLevel::info && says_crashed(line))) {
    if (!log_.crash) log_.crash = quoted();
    log_.crash_is_exception = false;
    return LineSign::crash;
  }
  if (level == LogLevel::exception) return read_exception(message, quoted());
  if (level != LogLevel::error && topic == Topic::serving) {
    const LineSign sign = read_serving(line, number);
    if (!says_started(line)) return sign;
    log_.shutdown_line = 0;  // a job that runs again is no longer shutting down
    return LineSign::started;
  }
  if (level != LogLevel::error && (topic == Topic::training || topic == Topic::trained)) {
    if (topic == Topic::trained) log_.training_end_line = number;
    feed_connected(number);
    return LineSign::connected;
  }
  if (level != LogLevel::error && topic == Topic::stopping) {
    log_.shutdown_line = number;
    if (!message.starts_with("KeyboardInterrupt")) return LineSign::none;
    traceback_.reset();
    // Ctrl-C is how a server is stopped, but also how a hung job is.
    if (log_.last_serving_line == 0 && !log_.error) log_.error = quoted();
  } else if (serious && message.starts_with("Exception ignored ")) {
    ignored_by_python_ = true;
  } else if (serious && contains(line, "Traceback (most recent call last)")) {
    if (!traceback_) traceback_ = quoted();
  } else if (stopping) {
    return LineSign::none;
  } else if ((serious && (level == LogLevel::error || code || names_error(line) || is_terminated(line))) ||
             (topic == Topic::lost_work &&
              !contains_any(line, {"etrying", "AbortReq", "\"GET /", " output: "}))) {
    if (is_routine_error(line)) return LineSign::none;
    if (!log_.error) log_.error = quoted();
    return LineSign::error;
  } else if (level == LogLevel::info ? topic == Topic::lost_work || topic == Topic::stall
                                     : topic || (serious && says_failed(message))) {
    if (!last_words_ && (topic == Topic::stall || !is_excused(line))) last_words_ = quoted();
  } else if (last_words_ && (level == LogLevel::info ? !contains(line, "\"GET /") : shows_progress(line))) {
    last_words_.reset();
  }
  return serious && contains(line, "what(): ") ? LineSign::error : LineSign::none;
}

LineSign JobLogReader::read_serving(std::string_view line, uint64_t number) {
  log_.last_progress_line = log_.last_serving_line = number;
  // A server whose engine hangs still answers probes, and reports that nothing moves.
  const bool idle = contains_any(line, {"\"GET /"sv, "generation throughput: 0.0 "sv});
  if (last_words_ && (!idle || contains_any(last_words_->text, {"\"GET /", "ealth check"})))
    last_words_.reset();
  return idle ? LineSign::idle : LineSign::serving;
}

LineSign JobLogReader::read_exception(std::string_view message, const QuotedLine& quoted) {
  traceback_.reset();
  const bool of_shutdown =
      log_.shutdown_line > 0 && contains_any(message, {"CancelledError", "EngineDeadError"});
  if (std::exchange(ignored_by_python_, false) || of_shutdown) return LineSign::none;
  if (!log_.crash) {
    log_.crash = quoted;
    log_.crash_is_exception = true;
  }
  return LineSign::exception;
}

JobLog JobLogReader::take(bool is_log) {
  if (!log_.crash && traceback_) {
    log_.crash = traceback_;
    log_.crash_is_exception = true;
  }
  if (!log_.error && (is_log || log_.last_serving_line > 0)) log_.error = last_words_;
  return std::move(log_);
}

}  // namespace railcheck::parsers
