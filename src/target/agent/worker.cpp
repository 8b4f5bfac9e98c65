#include "target/agent/worker.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <optional>

#include "base/interrupt.h"
#include "base/process.h"
#include "base/text.h"
#include "target/agent/handlers.h"
#include "target/agent/workload_user.h"

namespace railcheck::agent {
namespace {

// The loader reads LD_LIBRARY_PATH once, so another environment takes an exec. Returns if none is needed.
Result<> take_on_environment(const WorkloadChoice& workload, bool keeps_user) {
  const Result<collect::WorkloadProcess> process =
      collect::find_workload_process(collect::TargetPath::live(), workload);
  if (!process) return {};
  if (const collect::ProcessOwner* owner = TRY(other_user(*process))) {
    if (keeps_user) return {};
    TRY(become_user(*owner, *process->pid));
    prctl(PR_SET_PDEATHSIG, SIGTERM);  // a change of user clears it
  }
  if (!process->environment.known() || *process->environment == own_environment()) return {};
  return replace_process("/proc/self/exe", {"railcheck", "worker"}, *process->environment);
}

[[noreturn]] void become_worker(const std::array<int, 3>& streams, const WorkloadChoice& workload,
                                const protocol::Frame& request) {
  restore_signals();
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  keep_only_streams(streams);
  if (const Result<> taken =
          request.as_workload ? take_on_environment(workload, request.keeps_user) : Result<>();
      !taken) {
    (void)write_all(STDERR_FILENO, taken.error().message);
    _exit(1);
  }
  _exit(run_worker());
}

// If the agent is killed outright, the tools that this worker started must go with it.
void take_group_down_on_term() {
  struct sigaction action{};
  action.sa_handler = [](int /*number*/) { kill(getpgrp() == getpid() ? 0 : getpid(), SIGKILL); };
  sigaction(SIGTERM, &action, nullptr);
  action.sa_handler = SIG_IGN;
  sigaction(SIGPIPE, &action, nullptr);
}

Result<> serve_requests(int input, int output) {
  protocol::FrameReader reader;
  Handlers handlers;
  for (;;) {
    const std::optional<protocol::Frame> frame = TRY(reader.next());
    if (!frame) {
      if (!TRY(read_some(input, reader.buffer()))) return {};
    } else if (frame->type == protocol::FrameType::hello) {
      handlers = all_handlers(TRY(protocol::read_hello(*frame)));
    } else {
      TRY(write_all(output,
                    encode(protocol::answer_frame(frame->id, handlers.serve(frame->method, frame->body)))));
    }
  }
}

}  // namespace

int run_worker() {
  prctl(PR_SET_NAME, "railcheck");
  take_group_down_on_term();
  // Libraries print to stdout, so the frames move out of their way.
  const Fd input(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  const Fd output(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  const Fd nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  dup2(nothing.get(), STDIN_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);

  const Result<> served = serve_requests(input.get(), output.get());
  if (!served) (void)write_all(STDERR_FILENO, served.error().message + "\n");
  return served ? 0 : 1;
}

Result<WorkerProcess> WorkerProcess::start(const WorkloadChoice& workload, const protocol::Frame& request) {
  Pipe in = TRY(make_pipe());
  Pipe out = TRY(make_pipe());
  Pipe err = TRY(make_pipe());
  WaitBoard waits;
  const pid_t child = fork();
  if (child < 0) return fail_errno("cannot start a worker", errno);
  if (child == 0) {
    waits.adopt();
    become_worker({in.read.get(), out.write.get(), err.write.get()}, workload, request);
  }
  setpgid(child, child);  // here too, so that the group exists before anyone kills it

  WorkerProcess worker{.pid = child,
                       .waits = std::move(waits),
                       .requests = std::move(in.write),
                       .replies = std::move(out.read),
                       .errors = std::move(err.read),
                       .unsent = encode(protocol::hello_frame(workload))};
  for (const Fd* fd : {&worker.requests, &worker.replies, &worker.errors}) set_nonblocking(fd->get());
  return worker;
}

Result<std::string> Handlers::serve(std::string_view method, std::string_view body) const {
  const auto* handler = lookup(methods_, method);
  if (handler == nullptr) return fail("the agent does not know the request '{}'", method);
  return (*handler)(body);
}

Handlers all_handlers(const WorkloadChoice& workload) {
  Handlers handlers;
  add_inspection_handlers(handlers, workload);
  add_traffic_handlers(handlers);
  add_tool_handlers(handlers);
  add_gate_handlers(handlers, workload);
  add_install_handlers(handlers);
  return handlers;
}

}  // namespace railcheck::agent
