#include "target/collect/workload_process.h"

#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <map>
#include <set>

#include "base/file.h"
#include "base/text.h"
#include "model/command_line.h"
#include "model/variables.h"

namespace railcheck::collect {
namespace {

constexpr size_t kMaxCommandBytes = 256 * kKiB;
constexpr size_t kMaxEnvironmentBytes = 8 * kMiB;
constexpr size_t kMaxGenerations = 64;  // a hand-made tree may have a loop of parents
constexpr size_t kMaxFamily = 32;
constexpr uint64_t kKernelThread = 0x00200000;

struct Task {
  int pid = 0;
  int parent = 0;
  int64_t session = 0;
  uint64_t started = 0;
  Strings argv;

  bool older_than(const Task& other) const {
    return std::pair(started, pid) < std::pair(other.started, other.pid);
  }
};

Strings read_argv(const TargetPath& folder) {
  const Fact<std::string> line = (folder / "cmdline").slice(0, kMaxCommandBytes);
  if (trim(line.or_empty()).empty()) return {};
  return to_strings(split(trim(*line), '\0'));
}

// Nothing for a zombie or a kernel thread.
std::optional<Task> read_task(const TargetPath& folder, int pid) {
  Task task{.pid = pid};
  const std::string stat = (folder / "stat").text().or_empty();
  // After the name, which may hold anything: state, parent, group, session, terminal, its group, flags ...
  const std::vector<std::string_view> fields =
      split_words(std::string_view(stat).substr(stat.rfind(')') + 1));
  if (fields.size() > 1) {
    if (fields[0] == "Z") return std::nullopt;
    task.parent = static_cast<int>(parse_int(fields[1]).value_or(0));
  } else {
    const Fact<std::string> status = (folder / "status").text();
    task.parent = static_cast<int>(parse_int(field_of(status.or_empty(), "PPid").value_or("")).value_or(0));
  }
  if (fields.size() > 19) {
    if ((parse_uint(fields[6]).value_or(0) & kKernelThread) != 0) return std::nullopt;
    task.session = parse_int(fields[3]).value_or(0);
    task.started = parse_uint(fields[19]).value_or(0);
  }
  task.argv = read_argv(folder);
  return task;
}

// A process that sets its title writes it over its arguments and environment, and pads the rest.
Fact<Environment> read_environment(const TargetPath& folder) {
  const TargetPath file = (folder / "environ").source();
  const Fact<std::string> bytes = file.bytes(kMaxEnvironmentBytes);
  if (!bytes.known()) return bytes.gap();
  // A tree made by hand may have lines instead.
  const bool lines = folder.in_tree() && !contains(*bytes, {"\0", 1});
  std::vector<std::string_view> entries = lines ? split_lines(*bytes) : split(*bytes, '\0');
  if (!entries.empty() && (entries.back().empty() || entries.back() == "\n")) entries.pop_back();
  Environment environment;
  for (const std::string_view entry : entries) {
    const size_t equals = entry.find('=');
    if (equals != std::string_view::npos) {
      environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
    } else if (!lines && environment.empty() && bytes->size() > 1) {
      return unseen(file.name() + " was overwritten when the process set its title");
    }
  }
  return environment;
}

// The device, and the folder on it, that a process has as "/". Empty if that cannot be seen.
std::string root_mount(const TargetPath& process) {
  const Fact<std::string> mounts = (process / "mountinfo").text(16 * kMiB);
  std::string root;
  for (const std::string_view line : split_lines(mounts.or_empty())) {
    const std::vector<std::string_view> fields = split_words(line);
    if (fields.size() > 4 && fields[4] == "/") root = fmt::format("{} {}", fields[2], fields[3]);
  }
  return root;
}

class TaskTable {
 public:
  TaskTable(const TargetPath& root, bool beside) : proc_(root / "proc"), beside_(beside) {
    const Fact<Strings> names = proc_.list();
    // A large host has thousands of kernel threads, and their parent lists them in one file.
    const std::string listed = read_task(proc_ / 2, 2) ? "" : (proc_ / "2/task/2/children").text().or_empty();
    const std::vector<std::string_view> words = split_words(listed);
    const std::set<std::string_view> kernel_threads(words.begin(), words.end());
    for (const std::string& name : names.or_empty()) {
      const std::optional<uint64_t> pid = parse_uint(name);
      if (!pid || !std::in_range<int>(*pid) || kernel_threads.contains(name)) continue;
      if (auto task = read_task(proc_ / name, static_cast<int>(*pid)))
        tasks_.emplace(static_cast<int>(*pid), *std::move(task));
    }
  }

  const Task* find(int pid) const { return tasks_.contains(pid) ? &tasks_.at(pid) : nullptr; }
  TargetPath folder(const Task& task) const { return proc_ / task.pid; }

  // Whether it has the mounts of railcheck, or in a tree those of its first process.
  bool shares_mounts(const Task& task) const {
    const Fact<std::string> ours = (home() / "ns").link("mnt");
    const Fact<std::string> theirs = (folder(task) / "ns").link("mnt");
    const bool links_seen = ours.known() && theirs.known();
    if (links_seen && *ours == *theirs) return true;
    // Another user's link cannot be read, and gVisor's may differ for each process. The numbers of its mounts
    // can be read by all, and no two namespaces share one.
    const auto first_mount = [](const TargetPath& process) {
      const std::string start = (process / "mountinfo").slice(0, 32).or_empty();
      return start.substr(0, start.find(' '));
    };
    const std::string mount = proc_.in_tree() ? "" : first_mount(folder(task));
    return mount.empty() ? !links_seen : mount == first_mount(home());
  }

  // A systemd service with PrivateTmp or ProtectSystem has mounts of its own too, but on the same root.
  bool in_other_container(const Task& task) const {
    if (shares_mounts(task)) return false;
    const std::string theirs = root_mount(folder(task));
    return theirs.empty() || theirs != root_mount(home());
  }

  // The oldest inference server; failing that, the oldest of a server's retitled workers.
  const Task* server() const {
    const Task* found = oldest([](const Task& task) { return !server_name(task.argv).empty(); });
    if (found == nullptr)
      return oldest([](const Task& task) { return !titled_worker_name(task.argv).empty(); });
    // A wrapper script of the same name may export more before it starts the real one.
    for (size_t i = 0; i < kMaxGenerations && is_shell(found->argv); ++i) {
      const Task* inner = oldest(
          [&](const Task& task) { return task.parent == found->pid && !server_name(task.argv).empty(); });
      if (inner == nullptr) break;
      found = inner;
    }
    return found;
  }

  // The container's first process, then each program that a launcher started. Whatever came in through
  // `exec`, railcheck included, is younger and in a session of its own.
  std::vector<const Task*> main_line() const {
    std::vector<const Task*> line;
    const Task* task = oldest([&](const Task& t) { return !beside_ || !is_sandbox(t); });
    for (; task != nullptr && line.size() < kMaxGenerations; task = started_by(*task)) line.push_back(task);
    return line;
  }

  std::vector<TargetPath> family(const Task& head) const {
    std::vector<int> pids{head.pid};
    for (size_t i = 0; i < pids.size(); ++i) {
      for (const auto& [pid, task] : tasks_) {
        if (task.parent == pids[i] && pids.size() < kMaxFamily && !is_ourselves(task)) add_unique(pids, pid);
      }
    }
    return transformed(pids, [&](int pid) { return proc_ / pid; });
  }

 private:
  TargetPath home() const { return proc_ / (proc_.in_tree() ? "1" : "self"); }
  bool is_ourselves(const Task& task) const { return !proc_.in_tree() && task.pid == getpid(); }

  // Where a pod's containers share their processes, the first is the one that only holds the namespaces.
  bool is_sandbox(const Task& task) const {
    const auto other = [&](const auto& entry) { return entry.first != 1 && !shares_mounts(entry.second); };
    return task.pid == 1 && task.argv == Strings{"/pause"} && any_of(tasks_, other);
  }

  bool is_in_view(const Task& task) const {
    return beside_ ? !shares_mounts(task) : !in_other_container(task);
  }

  template <typename Predicate>
  const Task* oldest(const Predicate& matches) const {
    const Task* found = nullptr;
    for (const auto& [pid, task] : tasks_) {
      if (found != nullptr && found->older_than(task)) continue;
      if (!is_ourselves(task) && matches(task) && is_in_view(task)) found = &task;
    }
    return found;
  }

  // The youngest child has seen the most of an entrypoint's exports; one that does real work comes first.
  const Task* started_by(const Task& launcher) const {
    if (!is_launcher(launcher.argv)) return nullptr;
    if (!is_shell(launcher.argv))
      return oldest([&](const Task& task) { return task.parent == launcher.pid; });
    const auto rank = [&](const Task& task) {
      // A subshell's environ is still the one that its parent began with.
      const bool subshell = task.argv == launcher.argv || task.argv.empty();
      const bool idle = subshell || has(std::array{"sleep", "tail", "tee", "cat"}, program_name(task.argv));
      return std::tuple(!idle, !subshell, task.started, task.pid);
    };
    const Task* best = nullptr;
    for (const auto& [pid, task] : tasks_) {
      if (task.parent != launcher.pid || task.session != launcher.session || is_ourselves(task)) continue;
      if (best == nullptr || rank(task) > rank(*best)) best = &task;
    }
    return best;
  }

  TargetPath proc_;
  bool beside_;  // railcheck runs in a debug container, so the workload has other mounts
  std::map<int, Task> tasks_;
};

// For gVisor, which has no such file: the two lines of /proc/PID/limits that are read.
Fact<std::string> ask_limits(int pid) {
  rlimit locked{};
  rlimit files{};
  if (prlimit(pid, RLIMIT_MEMLOCK, nullptr, &locked) != 0 ||
      prlimit(pid, RLIMIT_NOFILE, nullptr, &files) != 0) {
    return gap_from(fail_errno("prlimit", errno).value());
  }
  return fmt::format("Max locked memory {} {}\nMax open files {} {}", locked.rlim_cur, locked.rlim_max,
                     files.rlim_cur, files.rlim_max);
}

// The owner is read first, so that it is known even if the process then ends.
void take_environment(const TargetPath& folder, WorkloadProcess& process) {
  const bool another = !folder.in_tree() && base_name(folder.name()) != "self";
  ProcessOwner owner;
  if (another) owner = {(folder / "status").text().or_empty(), (folder / "auxv").bytes(4 * kKiB).or_empty()};
  process.environment = read_environment(folder);
  const bool is_closed = !process.environment.known() && process.environment.gap().gap != GapKind::unseen;
  if (another && !is_closed) process.owners.push_back(std::move(owner));
}

WorkloadProcess process_at(const TargetPath& root, const TargetPath& folder) {
  WorkloadProcess process{.root = root, .folder = folder};
  process.status = (folder / "status").source().text();
  process.limits = (folder / "limits").source().text();
  if (!process.limits.known() && !root.in_tree()) {
    const int64_t pid = parse_int(base_name(folder.name())).value_or(0);  // 0 for "self"
    process.limits = first_known(process.limits, ask_limits(static_cast<int>(pid)));
  }
  process.directory = folder.link("cwd").value_or("/");
  take_environment(folder, process);
  return process;
}

WorkloadProcess own_process(const TargetPath& root, const WorkloadChoice& choice) {
  WorkloadProcess process = process_at(root, root / "proc/self");
  process.command = choice.command;
  if (root.in_tree()) {
    if (process.command.empty()) process.command = read_argv(process.folder);
    process.family = {process.folder};
  } else {
    process.environment = own_environment();
  }
  return process;
}

// The nearest process, from `task` upwards, that has not retitled itself. Never the host's own init.
const Task* intact_ancestor(const TaskTable& tasks, const Task* task, bool in_pod) {
  for (size_t i = 0; i < kMaxGenerations && task != nullptr; ++i, task = tasks.find(task->parent)) {
    if (i > 0 && !in_pod && has(std::array{"systemd", "init", "sshd:"}, program_name(task->argv))) break;
    if (!titled_worker_name(task->argv).empty()) continue;
    const Fact<Environment> environment = read_environment(tasks.folder(*task));
    if (environment.known() || environment.gap().gap != GapKind::unseen) return task;
  }
  return nullptr;
}

WorkloadProcess task_process(const TargetPath& root, const TaskTable& tasks, const Task& task,
                             const WorkloadChoice& choice) {
  WorkloadProcess process = process_at(root, tasks.folder(task));
  process.origin = choice.pid ? WorkloadOrigin::chosen_process : WorkloadOrigin::serving_process;
  process.pid = task.pid;
  process.command = choice.command.empty() ? effective_command(task.argv) : choice.command;
  process.held = effective_command(task.argv) != task.argv && choice.command.empty();
  if (!root.in_tree() && !tasks.shares_mounts(task)) {
    process.elsewhere = choice.debug_container || tasks.in_other_container(task);
    process.root = TargetPath::root_of_process(task.pid);
  }

  const Task* head = &task;
  const bool titled = !titled_worker_name(task.argv).empty();
  if ((process.folder / "environ").exists() && (titled || process.environment.hidden())) {
    const Task* ancestor = intact_ancestor(tasks, &task, choice.in_pod);
    if (ancestor != nullptr && tasks.shares_mounts(*ancestor) == tasks.shares_mounts(task)) {
      take_environment(tasks.folder(*ancestor), process);
      if (!server_name(ancestor->argv).empty() && choice.command.empty()) process.command = ancestor->argv;
      if (!is_launcher(ancestor->argv)) head = ancestor;
      // A shell's environ lacks what it exported later, so finding nothing there proves nothing.
      if (is_shell(ancestor->argv) && fabric_variables(process.environment.or_empty()).empty()) {
        process.environment = unseen(fmt::format("process {} has overwritten its environment", task.pid));
      }
    }
  }
  process.family = tasks.family(*head);
  return process;
}

// Root, and the group that the mount names, still see every process, the first one included.
bool hides_other_users(const TargetPath& proc) {
  return !(proc / "1/stat").text().known() &&
         contains((proc / "self/mountinfo").text(16 * kMiB).or_empty(), ",hidepid=");
}

// The command may change its environment before the server starts. Only a leading `env` is followed.
void follow_command(WorkloadProcess& process) {
  if (!process.environment.known()) return;
  process.command = apply_env_prefix(process.command, *process.environment);
  const Strings names = variables_set_by(process.command);
  if (names.empty()) return;
  process.caveat = fmt::format("the command itself sets {}, which was not judged", list_of(names, 4));
  // The inherited value is replaced, unless the command builds on it.
  const std::string line = replace_all(join(process.command, " "), "${", "$");
  for (const std::string& name : names) {
    if (!contains(line, "$" + name)) process.environment->erase(name);
  }
}

Result<WorkloadProcess> choose_process(const TargetPath& root, const WorkloadChoice& choice) {
  if (choice.own && !choice.pid) return own_process(root, choice);
  const TaskTable tasks(root, choice.debug_container);
  if (choice.pid) {
    const Task* task = tasks.find(*choice.pid);
    if (task == nullptr) return fail("there is no process {}", *choice.pid);
    return task_process(root, tasks, *task, choice);
  }
  if (const Task* server = tasks.server()) return task_process(root, tasks, *server, choice);
  if (choice.in_pod || choice.debug_container) {
    const std::vector<const Task*> line = tasks.main_line();
    for (auto task = line.rbegin(); task != line.rend(); ++task) {
      WorkloadProcess process = task_process(root, tasks, **task, choice);
      if (process.elsewhere) process.root = TargetPath::root_of_process(line.front()->pid);
      // One that ended meanwhile reads as having no variables.
      if (read_argv(process.folder) == (*task)->argv) return process;
    }
  }
  WorkloadProcess process = own_process(root, choice);
  if (!choice.environment && hides_other_users(root / "proc"))
    process.caveat = "/proc is mounted with hidepid, so another user's server cannot be seen";
  if (choice.debug_container) {
    process.elsewhere = true;
    process.root = TargetPath::root_of_process(0);  // there is none, so all that is read through it is unseen
    process.status = process.limits = unseen("the debug container sees no process of the workload");
    process.environment = process.status.gap();
  }
  return process;
}

}  // namespace

std::string WorkloadProcess::variable(std::string_view name) const {
  const std::string* value = lookup(environment.or_empty(), name);
  return value == nullptr ? "" : *value;
}

Result<WorkloadProcess> find_workload_process(const TargetPath& root, const WorkloadChoice& choice) {
  WorkloadProcess process = TRY(choose_process(root, choice));
  if (choice.environment) {
    process.environment = with_env_file(process.environment.or_empty(), *choice.environment);
    process.origin = WorkloadOrigin::env_file;
  }
  if (choice.own || process.held) follow_command(process);
  return process;
}

}  // namespace railcheck::collect
