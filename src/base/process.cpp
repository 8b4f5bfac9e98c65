#include "base/process.h"

#include <dirent.h>
#include <poll.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "base/interrupt.h"
#include "base/text.h"

namespace railcheck {
namespace {

// A null-terminated array for exec, pointing into `strings`.
std::vector<char*> c_array(Strings& strings) {
  std::vector<char*> pointers = transformed(strings, [](std::string& text) { return text.data(); });
  pointers.push_back(nullptr);
  return pointers;
}

// What exec needs, with the program already looked up.
struct Invocation {
  std::string path;
  Strings argv;
  Strings variables;
};

Result<Invocation> resolve(const Strings& argv, const Environment& environment) {
  if (argv.empty()) return fail("no command to run");
  const std::string& name = argv.front();
  const std::optional<std::string> path = contains(name, "/") ? name : find_program(name, environment);
  if (!path) return Failure(Error{fmt::format("cannot run {}: not found on PATH", name), ENOENT});
  Invocation invocation{.path = *path, .argv = argv};
  for (const auto& [key, value] : environment)
    invocation.variables.push_back(fmt::format("{}={}", key, value));
  return invocation;
}

Result<pid_t> spawn(const ProcessSpec& spec, const std::array<Fd, 3>& streams) {
  Invocation call = TRY(resolve(spec.argv, spec.environment ? *spec.environment : own_environment()));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (size_t i = 0; i < streams.size(); ++i) {
    if (streams.at(i)) posix_spawn_file_actions_adddup2(&actions, streams.at(i).get(), static_cast<int>(i));
  }
  if (!spec.directory.empty()) {
    // posix_spawn can change folder only from glibc 2.29 on.
    call.argv.front() = std::exchange(call.path, "/bin/sh");
    call.argv.insert(call.argv.begin(), {"sh", "-c", R"(cd -- "$0" && exec "$@")", spec.directory});
  }

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t defaults;
  sigemptyset(&defaults);
  sigaddset(&defaults, SIGPIPE);
  sigaddset(&defaults, SIGXFSZ);
  posix_spawnattr_setsigdefault(&attributes, &defaults);
  const int flags = POSIX_SPAWN_SETSIGDEF | (spec.isolation == Isolation::session ? POSIX_SPAWN_SETSID : 0);
  posix_spawnattr_setflags(&attributes, static_cast<short>(flags));

  pid_t pid = -1;
  const int code = posix_spawn(&pid, call.path.c_str(), &actions, &attributes, c_array(call.argv).data(),
                               c_array(call.variables).data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (code != 0) return fail_errno("cannot run " + spec.argv.front(), code);
  return pid;
}

void drain(Fd& fd, std::string& text, size_t limit) {
  if (!fd) return;
  if (!read_some(fd.get(), text).value_or(false)) fd.close();
  if (text.size() > limit) text.resize(limit);
}

}  // namespace

Environment own_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos)
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

std::optional<std::string> own_variable(const char* name) {
  const Environment environment = own_environment();
  const std::string* value = lookup(environment, name);
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

std::optional<std::string> find_program(const std::string& name, const Environment& environment) {
  const std::string* given = lookup(environment, "PATH");
  const std::string path = given != nullptr ? *given : "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";
  for (const std::string_view folder : split(path, ':')) {
    std::string candidate = fmt::format("{}/{}", folder.empty() ? "." : folder, name);
    struct stat status{};
    if (stat(candidate.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
        access(candidate.c_str(), X_OK) == 0) {
      return candidate;
    }
  }
  return std::nullopt;
}

void keep_only_streams(const std::array<int, 3>& streams) {
  for (size_t i = 0; i < streams.size(); ++i) dup2(streams.at(i), static_cast<int>(i));
  constexpr int kFarAboveAnyOpen = 1024;
  std::vector<int> open_fds;
  if (DIR* folder = opendir("/proc/self/fd")) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): one thread, just after fork
    while (const dirent* entry = readdir(folder))
      open_fds.push_back(static_cast<int>(parse_int(entry->d_name).value_or(0)));
    closedir(folder);
  } else {
    for (int fd = 0; fd < kFarAboveAnyOpen; ++fd) open_fds.push_back(fd);
  }
  for (const int fd : open_fds) {
    if (fd > STDERR_FILENO) close(fd);
  }
}

Result<std::array<Fd, 3>> Process::open_pipes() {
  std::array<Fd, 3> theirs;
  const std::array ours{&input_, &output_, &errors_};
  for (size_t i = 0; i < ours.size(); ++i) {
    Pipe pipe = TRY(make_pipe());
    *ours.at(i) = std::move(i == 0 ? pipe.write : pipe.read);
    theirs.at(i) = std::move(i == 0 ? pipe.read : pipe.write);
    set_nonblocking(ours.at(i)->get());
  }
  return theirs;
}

Result<Process> Process::fork(const std::function<int()>& body, Streams streams) {
  Process process;
  std::array<Fd, 3> theirs;
  if (streams == Streams::piped) {
    theirs = TRY(process.open_pipes());
    process.isolation_ = Isolation::session;
  }
  process.pid_ = ::fork();
  if (process.pid_ < 0) return fail_errno("cannot start a process", errno);
  if (process.pid_ > 0) return process;
  if (streams == Streams::piped) {
    setsid();
    restore_signals();
    keep_only_streams({theirs[0].get(), theirs[1].get(), theirs[2].get()});
  }
  // An exception must not unwind into the parent's code.
  [&body]() noexcept { _exit(body()); }();
  std::abort();
}

Result<Process> Process::start(const ProcessSpec& spec) {
  Process process;
  std::array<Fd, 3> theirs;
  if (spec.streams == Streams::piped) theirs = TRY(process.open_pipes());
  process.isolation_ = spec.isolation;
  process.pid_ = TRY(spawn(spec, theirs));
  return process;
}

Process::Process(Process&& other) noexcept
    : pid_(std::exchange(other.pid_, -1)),
      isolation_(other.isolation_),
      exit_code_(other.exit_code_),
      input_(std::move(other.input_)),
      output_(std::move(other.output_)),
      errors_(std::move(other.errors_)) {}

Process::~Process() {
  if (pid_ < 0) return;
  signal(SIGKILL);
  wait(Deadline::after(2));  // one that is stuck in the kernel is left behind
}

std::optional<int> Process::wait(Deadline deadline) {
  for (double nap = 0.0002; !exit_code_; nap = std::min(nap * 1.5, 0.02)) {
    int status = 0;
    const pid_t ended = waitpid(pid_, &status, WNOHANG);
    if (ended == pid_) {
      exit_code_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    } else if (ended < 0 || deadline.passed()) {
      break;
    } else {
      sleep_seconds(nap);
    }
  }
  return exit_code_;
}

void Process::signal(int number) {
  // Once it has been reaped, its id may belong to someone else.
  if (!exit_code_) kill(isolation_ == Isolation::session ? -pid_ : pid_, number);
}

ProcessOutput finish(Process& process, Deadline deadline, size_t limit) {
  ProcessOutput result;
  process.input().close();
  while ((process.output() || process.errors()) && !deadline.passed() && !interrupted()) {
    std::array<pollfd, 2> fds{{{process.output().get(), POLLIN}, {process.errors().get(), POLLIN}}};
    const bool quiet = poll(fds.data(), fds.size(), deadline.poll_ms(100)) == 0;
    const bool ended = quiet && process.wait(Deadline::after(0));
    drain(process.output(), result.output, limit);
    drain(process.errors(), result.errors, limit);
    if (ended) break;  // a background child may hold the pipes open for ever
  }
  while (!result.exit_code && !interrupted()) {
    result.exit_code = process.wait(Deadline::after(std::min(0.1, deadline.seconds_left())));
    if (deadline.passed()) break;
  }
  process.signal(SIGKILL);
  return result;
}

Result<ProcessOutput> run_process(const ProcessSpec& spec, Deadline deadline, size_t limit) {
  Process process = TRY(Process::start(spec));
  return finish(process, deadline, limit);
}

Failure replace_process(const Strings& argv, const Environment& environment) {
  return argv.empty() ? fail("no command to run") : replace_process(argv.front(), argv, environment);
}

Failure replace_process(const std::string& program, const Strings& argv, const Environment& environment) {
  Result<Invocation> call = resolve({program}, environment);
  if (!call) return Failure(call.error());
  call->argv = argv;
  restore_signals();
  execve(call->path.c_str(), c_array(call->argv).data(), c_array(call->variables).data());
  return fail_errno("cannot run " + program, errno);
}

}  // namespace railcheck
