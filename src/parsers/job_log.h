#pragma once

// How a job fared, by what any program, shell or launcher prints: crashes, errors and signs of life.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/reflect.h"

namespace railcheck::parsers {

// `exception` is the last line of a traceback, as in "KeyError: 'x'".
enum class LogLevel { none, info, warning, error, exception };

struct LevelledLine {
  LogLevel level = LogLevel::none;
  std::string_view message;  // past the time, the level and the source's name
};
LevelledLine level_of(std::string_view line);

struct QuotedLine {
  uint64_t line = 0;
  std::string text;
  std::string host;  // empty if no label names it
  RAILCHECK_FIELDS(line, text, host)
};

struct JobLog {
  std::optional<QuotedLine> crash;  // the first traceback, abort, signal or failing exit code
  bool crash_is_exception = false;  // and nothing worse followed, so a server may have survived it
  std::optional<QuotedLine> error;  // the first other error
  // Line numbers; 0 if there is no such line.
  uint64_t last_progress_line = 0;  // a communicator or a server was ready, or training went on
  uint64_t last_serving_line = 0;
  uint64_t training_start_line = 0;  // the program said that it would begin
  uint64_t training_end_line = 0;
  uint64_t shutdown_line = 0;  // someone asked the job to stop
  uint64_t last_line = 0;      // the last that was not a library's
  RAILCHECK_FIELDS(crash, crash_is_exception, error, last_progress_line, last_serving_line,
                   training_start_line, training_end_line, shutdown_line, last_line)
};

// What a line shows of the job. `idle` is a server that answers a probe, or reports that nothing moves.
RAILCHECK_ENUM(LineSign, none, connected, started, serving, idle, error, exception, crash);

// An expression that every line matches for which JobLogReader::feed_routine() is not enough.
std::string job_log_cues();

// "Jan  2 03:04:05 gpu-1 cron[812]: ...", of a program that is no part of a GPU job.
bool is_from_other_service(std::string_view line);

// "[  15.587] (EE) ...": an error or a warning of the X server, whose logs an nvidia-bug-report holds.
bool is_from_x_server(std::string_view line);

// Whether railcheck's gate says here that it kept the job from starting.
bool is_gate_refusal(std::string_view line);

// Takes the lines that match no row of the catalogue on any line.
class JobLogReader {
 public:
  LineSign feed(std::string_view line, uint64_t number, std::string_view sender);
  // The same, and quicker, for a line without a cue.
  LineSign feed_routine(std::string_view line, uint64_t number, std::string_view sender);
  // An error is no pass even if it is one that a job can survive.
  void feed_known_error(std::string_view line, uint64_t number);
  // NCCL has set up a communicator.
  void feed_connected(uint64_t number);
  bool awaits_sign_of_life() const { return last_words_.has_value(); }
  // `is_log` is false for a text that may be a person's own words.
  JobLog take(bool is_log);

 private:
  LineSign read_serving(std::string_view line, uint64_t number);
  LineSign read_exception(std::string_view message, const QuotedLine& quoted);

  JobLog log_;
  std::optional<QuotedLine> traceback_;   // one whose exception has not come yet
  std::optional<QuotedLine> last_words_;  // a failure below the level ERROR, with no sign of life since
  bool ignored_by_python_ = false;
};

}  // namespace railcheck::parsers
