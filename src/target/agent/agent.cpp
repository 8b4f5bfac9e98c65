#include "target/agent/agent.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/file.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "target/agent/worker.h"

namespace railcheck::agent {
namespace {

using protocol::Frame;
using protocol::FrameType;

constexpr double kKillGraceSeconds = 2;

// Kills a worker's process group and collects it. Empty if the worker is stuck inside the kernel.
std::optional<int> kill_and_collect(pid_t pid) {
  kill(-pid, SIGKILL);
  const Deadline grace = Deadline::after(kKillGraceSeconds);
  int status = 0;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    if (grace.passed()) return std::nullopt;
    sleep_seconds(0.002);
  }
  return status;
}

std::string describe_end(std::optional<int> status, const WorkerProcess& worker) {
  std::string text = "it closed its stream";
  if (status && WIFSIGNALED(*status)) text = fmt::format("it was ended by signal {}", WTERMSIG(*status));
  if (status && WIFEXITED(*status)) text = fmt::format("it exited with code {}", WEXITSTATUS(*status));
  const std::string_view words = last_line(worker.error_tail);
  return words.empty() ? text : fmt::format("{} ({})", text, words);
}

class Router {
 public:
  Result<> run() {
    unsent_ = "\n" + protocol::greeting() + "\n";
    while (!lease_.passed() && !interrupted()) {
      wait_for_activity();
      if (!TRY(take_from_controller())) return {};
      for (auto worker = workers_.begin(); worker != workers_.end();) {
        worker = tend(worker->second) ? std::next(worker) : workers_.erase(worker);
      }
      collect_orphans();
      // Never a blocking write: a dead kubectl leaves the pipe full and open, and only stdin shows it.
      if (!unsent_.empty()) TRY(write_some(STDOUT_FILENO, unsent_));
    }
    return interrupted() ? fail("the agent was told to stop") : fail("the controller's lease ran out");
  }

  void end_workers() {
    for (const auto& [name, worker] : workers_) kill(-worker.pid, SIGKILL);
    const Deadline grace = Deadline::after(kKillGraceSeconds);
    while (waitpid(-1, nullptr, WNOHANG) >= 0 && !grace.passed()) sleep_seconds(0.001);
  }

 private:
  void wait_for_activity() {
    std::vector<pollfd> fds{{STDIN_FILENO, POLLIN}};
    if (!unsent_.empty()) fds.push_back({STDOUT_FILENO, POLLOUT});
    int wait_ms = lease_.poll_ms();
    for (const auto& [name, worker] : workers_) {
      fds.push_back({worker.replies.get(), POLLIN});
      fds.push_back({worker.errors.get(), POLLIN});
      if (!worker.unsent.empty()) fds.push_back({worker.requests.get(), POLLOUT});
      for (const auto& request : worker.open) wait_ms = request.deadline.poll_ms(wait_ms);
    }
    poll(fds.data(), fds.size(), wait_ms);
  }

  // False at the end of stdin.
  Result<bool> take_from_controller() {
    if (!TRY(read_some(STDIN_FILENO, reader_.buffer()))) return false;
    while (const std::optional<Frame> frame = TRY(reader_.next())) {
      lease_ = Deadline::after(protocol::kLeaseSeconds);
      if (frame->type == FrameType::hello) workload_ = TRY(protocol::read_hello(*frame));
      if (frame->type == FrameType::lease) unsent_ += encode(*frame);
      if (frame->type == FrameType::request) forward(*frame);
      if (frame->type == FrameType::stop) stop(frame->worker);
    }
    return true;
  }

  void forward(const Frame& request) {
    auto found = workers_.find(request.worker);
    if (found == workers_.end()) {
      Result<WorkerProcess> started = WorkerProcess::start(workload_, request);
      if (!started) {
        unsent_ += encode(protocol::answer_frame(request.id, Failure(started.error())));
        return;
      }
      found = workers_.emplace(request.worker, *std::move(started)).first;
    }
    found->second.unsent += encode(request);
    found->second.open.push_back(
        {request.id, request.method, request.seconds, Deadline::after(request.seconds)});
  }

  void stop(const std::string& name) {
    const auto found = workers_.find(name);
    if (found == workers_.end()) return;
    kill(-found->second.pid, SIGKILL);
    refuse_open_requests(found->second, {"the worker was stopped", protocol::kWorkerDied});
    workers_.erase(found);
  }

  // Moves a worker's bytes and keeps its deadlines. False once it is gone.
  bool tend(WorkerProcess& worker) {
    if (!worker.unsent.empty() && !write_some(worker.requests.get(), worker.unsent)) worker.unsent.clear();
    const bool alive = relay_replies(worker).value_or(false);
    read_tail(worker.errors, worker.error_tail);
    if (!alive) {
      const std::string end = describe_end(kill_and_collect(worker.pid), worker);
      refuse_open_requests(worker, {"the worker process died: " + end, protocol::kWorkerDied});
      return false;
    }
    const auto* late = find_where(worker.open, [](const auto& request) { return request.deadline.passed(); });
    if (late == nullptr) return true;
    std::string reason =
        fmt::format("{} did not return within {}", late->method, format_seconds(late->seconds));
    if (const Strings waits = worker.waits.entries(); !waits.empty())
      reason += ", waiting for " + list_of(waits);
    if (!kill_and_collect(worker.pid)) {
      reason += fmt::format("; process {} {} and was left behind", worker.pid, protocol::kStuckInKernel);
    }
    refuse_open_requests(worker, {reason, protocol::kTimedOut});
    return false;
  }

  Result<bool> relay_replies(WorkerProcess& worker) {
    const bool alive = TRY(read_some(worker.replies.get(), worker.reader.buffer()));
    while (const std::optional<Frame> reply = TRY(worker.reader.next())) {
      std::erase_if(worker.open, [&](const auto& request) { return request.id == reply->id; });
      unsent_ += encode(*reply);
    }
    return alive;
  }

  void refuse_open_requests(const WorkerProcess& worker, const Error& error) {
    for (const auto& request : worker.open)
      unsent_ += encode(protocol::answer_frame(request.id, Failure(error)));
  }

  // Stopped workers and their tools end up here. A current worker is left for tend(), which wants its status.
  void collect_orphans() const {
    for (;;) {
      siginfo_t ended{};
      if (waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid == 0) return;
      if (find_where(workers_, [&](const auto& entry) { return entry.second.pid == ended.si_pid; })) return;
      waitpid(ended.si_pid, nullptr, 0);
    }
  }

  Deadline lease_ = Deadline::after(protocol::kLeaseSeconds);
  protocol::FrameReader reader_;
  std::string unsent_;
  WorkloadChoice workload_;
  NameMap<WorkerProcess> workers_;
};

void leave_cache_folder(const AgentOptions& options) {
  if (!options.remove.empty()) {
    const Result<std::string> folder = real_path(".");
    unlink(options.remove.c_str());
    if (folder) rmdir(folder->c_str());  // stays if another run's copy is in it
  }
  if (!options.start_in.empty() && chdir(options.start_in.c_str()) != 0) {
    (void)write_all(STDERR_FILENO, "cannot return to " + options.start_in + "\n");
  }
}

}  // namespace

int run_agent(const AgentOptions& options) {
  leave_cache_folder(options);
  catch_interrupts();
  prctl(PR_SET_NAME, "railcheck");
  // A pod's first process seldom collects orphans, so they would stay as zombies.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  set_nonblocking(STDIN_FILENO);
  set_nonblocking(STDOUT_FILENO);

  Router router;
  const Result<> served = router.run();
  router.end_workers();
  if (!served) (void)write_all(STDERR_FILENO, served.error().message + "\n", Deadline::after(1));
  return served ? 0 : 1;
}

}  // namespace railcheck::agent
