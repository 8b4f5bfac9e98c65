#pragma once

#include <sys/types.h>

#include <array>
#include <functional>
#include <optional>
#include <string>

#include "base/containers.h"
#include "base/fd.h"
#include "base/units.h"

namespace railcheck {

using Environment = NameMap<std::string>;

Environment own_environment();
std::optional<std::string> own_variable(const char* name);
// Where PATH (that of `environment`) would find a program.
std::optional<std::string> find_program(const std::string& name, const Environment& environment);

enum class Streams {
  piped,      // three pipes
  inherited,  // the caller's own, for a command that a person watches
};

enum class Isolation {
  session,  // own session and process group: no terminal to prompt on, and signals reach its descendants
  group,    // the caller's process group: it dies with that group
};

struct ProcessSpec {
  Strings argv;
  std::optional<Environment> environment;  // the caller's if empty
  std::string directory;
  Streams streams = Streams::piped;
  Isolation isolation = Isolation::group;
};

// A child process, killed when this goes out of scope.
class Process {
 public:
  // ENOENT in the error's code means that there is no such program.
  static Result<Process> start(const ProcessSpec& spec);
  // Runs `body` in a copy of this process, which must have one thread. A piped copy gets its own session and
  // no other descriptor.
  static Result<Process> fork(const std::function<int()>& body, Streams streams = Streams::piped);

  Process(Process&& other) noexcept;
  ~Process();

  pid_t pid() const { return pid_; }
  // Non-blocking.
  Fd& input() { return input_; }
  Fd& output() { return output_; }
  Fd& errors() { return errors_; }

  // The exit code, 128 + N for signal N; nothing if it still runs at the deadline.
  std::optional<int> wait(Deadline deadline);
  void signal(int number);

 private:
  Process() = default;
  // Returns the child's ends.
  Result<std::array<Fd, 3>> open_pipes();

  pid_t pid_ = -1;
  Isolation isolation_ = Isolation::group;
  std::optional<int> exit_code_;
  Fd input_;
  Fd output_;
  Fd errors_;
};

struct ProcessOutput {
  std::optional<int> exit_code;  // empty if it was killed at the deadline or by an interrupt
  std::string output;
  std::string errors;
};

// Reads a piped process to its end. Beyond `limit` bytes of a stream, the rest is dropped.
ProcessOutput finish(Process& process, Deadline deadline, size_t limit = 16 * kMiB);
Result<ProcessOutput> run_process(const ProcessSpec& spec, Deadline deadline, size_t limit = 16 * kMiB);

// After a fork with no exec: makes these the standard streams, and closes what else the parent had open.
void keep_only_streams(const std::array<int, 3>& streams);

// Becomes the program; returns only on failure.
Failure replace_process(const Strings& argv, const Environment& environment);
Failure replace_process(const std::string& program, const Strings& argv, const Environment& environment);

}  // namespace railcheck
