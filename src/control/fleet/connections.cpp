#include "control/fleet/connections.h"

#include <chrono>
#include <semaphore>

#include "base/file.h"
#include "base/interrupt.h"
#include "base/parallel.h"
#include "control/fleet/bootstrap.h"
#include "control/fleet/connection.h"
#include "control/fleet/hosts.h"
#include "control/fleet/kubectl.h"
#include "control/fleet/remote_command.h"
#include "control/fleet/stream_limit.h"

namespace railcheck::fleet {
namespace {

Result<std::vector<Target>> named_targets(const Selection& selection) {
  std::vector<Target> targets;
  for (const std::string& list : selection.hosts)
    append(targets, TRY(with_context("--host", parse_host_list(list))));
  for (const std::string& path : selection.hostfiles) {
    const std::string text = TRY(read_input(path));
    append(targets, TRY(with_context(path, parse_hostfile(text))));
  }
  if (selection.slurm) {
    append(targets,
           TRY(with_context("--slurm", slurm_nodes(own_variable("SLURM_JOB_NODELIST").value_or("")))));
  }
  for (const std::string& folder : selection.roots)
    targets.push_back(TRY(with_context("--root", tree_target(folder))));
  return targets;
}

// Every target that the selection names, each once.
Result<std::vector<Candidate>> discover(const Selection& selection, const Trace& trace) {
  std::vector<Target> named = TRY(named_targets(selection));
  std::vector<Candidate> candidates;
  if (selection.names_pods()) candidates = TRY(Kubectl(selection, trace).find_pods());
  std::set<std::pair<TargetKind, std::string>> seen;
  for (Target& target : named) {
    if (seen.emplace(target.kind, target.address).second) candidates.push_back({.target = std::move(target)});
  }
  return candidates;
}

// The script is the same for every target, and fills a screen.
Strings without_bootstrap(Strings argv) {
  constexpr size_t kLongestShown = 400;
  std::string& last = argv.back();
  if (last.size() > kLongestShown)
    last = (last.starts_with("exec ") ? "exec sh -c " : "") + std::string("BOOTSTRAP");
  return argv;
}

// Reaches real targets, one stream each, never more than Selection::parallel at once. Of those, at most
// kUsualStreams are being set up, which is what a jump host and an API server mind.
class LiveFleet final : public Fleet {
 public:
  LiveFleet(const ConnectOptions& options, const std::vector<Candidate>& candidates,
            const std::vector<Candidate>& node_pods, std::optional<Process> local_agent)
      : selection_(options.selection),
        workload_(options.workload),
        trace_(options.trace),
        local_agent_(std::move(local_agent)) {
    for (const Candidate& pod : node_pods) node_pods_.emplace(pod.target.name, pod);
    set_candidates(candidates);
    const bool sends_binary =
        selection_.agent_path.empty() || !selection_.debug_image.empty() || !node_pods.empty();
    if (selection_.names_remote_targets() && sends_binary) binaries_ = find_binaries();
  }

  ~LiveFleet() override {
    for (const auto& [name, slot] : slots_) {
      if (slot.connection) slot.connection->begin_closing();
    }
  }

  size_t capacity() const override { return selection_.parallel; }
  std::string typed_command(const Target& target, std::string_view line) const override {
    return fleet::typed_command(selection_, target, line);
  }

  Result<std::shared_ptr<Agent>> connect(const Target& target) override {
    const std::optional<Candidate> candidate = candidate_named(target.name);
    if (!candidate) return fail("{} is not a live target", target.name);
    if (candidate->unreachable) return Failure(Error{*candidate->unreachable, kAgentLost});

    std::shared_ptr<Connection> previous = TRY(reserve(target.name));
    if (previous) return previous;
    setting_up_.acquire();  // each holder has a deadline
    Result<std::shared_ptr<Connection>> opened = interrupted() ? fail("interrupted") : open(*candidate);
    setting_up_.release();

    const std::scoped_lock lock(mutex_);
    changed_.notify_all();
    if (!opened) {
      slots_.erase(target.name);
      return Failure(Error{opened.error().message, interrupted() ? kInterrupted : kAgentLost});
    }
    slots_[target.name] = {*opened, ++uses_};
    return *opened;
  }

  void set_candidates(const std::vector<Candidate>& candidates) {
    std::vector<Slot> closed;  // once the lock is released
    const std::scoped_lock lock(mutex_);
    candidates_ = node_pods_;
    for (const Candidate& candidate : candidates) candidates_.emplace(candidate.target.name, candidate);
    raise_descriptor_limit(std::min(selection_.parallel, candidates_.size()));
    for (auto slot = slots_.begin(); slot != slots_.end();) {
      const bool gone = slot->second.connection && !candidates_.contains(slot->first);
      if (gone) closed.push_back(std::move(slot->second));
      slot = gone ? slots_.erase(slot) : std::next(slot);
    }
  }

 private:
  std::optional<Candidate> candidate_named(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    const Candidate* candidate = lookup(candidates_, name);
    return candidate != nullptr ? std::optional(*candidate) : std::nullopt;
  }

  struct Slot {
    std::shared_ptr<Connection> connection;  // null while it is being opened
    uint64_t last_use = 0;
  };

  // The open connection; or null, with an empty slot that the caller must fill or erase.
  Result<std::shared_ptr<Connection>> reserve(const std::string& name) {
    std::shared_ptr<Connection> evicted;  // closed once the lock is released, and before the next one opens
    std::unique_lock lock(mutex_);
    const Deadline deadline = Deadline::after(3 * selection_.timeout_seconds);
    for (; !deadline.passed(); changed_.wait_for(lock, std::chrono::milliseconds(20))) {
      auto slot = slots_.find(name);
      std::shared_ptr<Connection> open = slot != slots_.end() ? slot->second.connection : nullptr;
      if (open && !open->lost()) {
        slot->second.last_use = ++uses_;
        return open;
      }
      if (interrupted()) return Failure(Error{"interrupted", kInterrupted});
      if (slot != slots_.end() && !open) continue;
      if (slot == slots_.end() && slots_.size() >= capacity()) {
        slot = longest_idle();
        if (slot == slots_.end()) continue;
      }
      if (slot != slots_.end()) evicted = std::move(slots_.extract(slot).mapped().connection);
      slots_[name] = {};
      return nullptr;
    }
    return fail("all {} streams are in use; raise --parallel", capacity());
  }

  NameMap<Slot>::iterator longest_idle() {
    auto best = slots_.end();
    for (auto slot = slots_.begin(); slot != slots_.end(); ++slot) {
      const bool idle = slot->second.connection.use_count() == 1;
      if (idle && (best == slots_.end() || slot->second.last_use < best->second.last_use)) best = slot;
    }
    return best;
  }

  bool uses_debug_container(const Target& target) const {
    return target.kind == TargetKind::pod && !selection_.debug_image.empty() &&
           !node_pods_.contains(target.name);
  }

  Result<Strings> agent_command(const Candidate& candidate) const {
    Target target = candidate.target;
    if (target.kind == TargetKind::local || target.kind == TargetKind::root) {
      const std::string self = TRY(own_binary_path());
      return Strings{self, "agent"};
    }
    if (!selection_.agent_path.empty() && !uses_debug_container(target) && !node_pods_.contains(target.name))
      return stream_command(selection_, target, {selection_.agent_path, "agent"});
    BootstrapOptions options{candidate.writable_folders, selection_.no_cache, selection_.timeout_seconds};
    std::string script;
    if (uses_debug_container(target)) {
      target.container = TRY(Kubectl(selection_, trace_).start_debug_container(target));
      options = {.no_cache = true, .timeout_seconds = selection_.timeout_seconds};
      script = Kubectl::kDebugCheckIn;
    }
    script += bootstrap_script(TRY(binaries_), options);
    return stream_command(selection_, target, {"sh", "-c", script});
  }

  Result<Process> start_agent(const Candidate& candidate) {
    if (candidate.target.kind == TargetKind::local && local_agent_) {
      Process process = *std::move(local_agent_);
      local_agent_.reset();
      return process;
    }
    const Strings argv = TRY(agent_command(candidate));
    trace_(without_bootstrap(argv));
    // In its own session it has no terminal to prompt on, and Ctrl-C reaches the controller alone.
    return Process::start({.argv = argv, .isolation = Isolation::session});
  }

  Result<std::shared_ptr<Connection>> open(const Candidate& candidate) {
    Process process = TRY(start_agent(candidate));
    Stream stream{.process = std::move(process)};
    TRY(await_greeting(stream, binaries_.value_or(std::vector<Binary>{}), selection_.timeout_seconds));
    // --pid and --env-file speak of the workload, and not of the pod that only supplies its node's facts.
    WorkloadChoice workload = node_pods_.contains(candidate.target.name) ? WorkloadChoice{} : workload_;
    workload.in_pod = candidate.target.kind == TargetKind::pod;
    workload.debug_container = uses_debug_container(candidate.target);
    return Connection::over(std::move(stream), workload);
  }

  Selection selection_;
  WorkloadChoice workload_;
  Trace trace_;
  std::optional<Process> local_agent_;  // already running, for the first stream to this machine
  NameMap<Candidate> candidates_;
  NameMap<Candidate> node_pods_;
  Result<std::vector<Binary>> binaries_;

  std::counting_semaphore<> setting_up_{kUsualStreams};
  std::mutex mutex_;
  std::condition_variable changed_;
  NameMap<Slot> slots_;
  uint64_t uses_ = 0;
};

}  // namespace

Result<Fleet*> Connections::live_fleet(std::string_view what) const {
  if (selection.names_saved_targets()) return fail("{} needs live targets, not --from or --root", what);
  return fleet.get();
}

Result<> Connections::follow_pods() {
  if (!selection.names_pods()) return {};
  auto& live = static_cast<LiveFleet&>(*fleet);
  Selection again = selection;
  again.pods_may_be_gone = true;
  std::vector<Candidate> pods = TRY(Kubectl(again, trace).find_pods());
  std::erase_if(candidates, [](const Candidate& each) { return each.target.kind == TargetKind::pod; });
  std::set<std::string> names;
  for (const Candidate& other : candidates) names.insert(other.target.name);
  for (Candidate& pod : pods) make_unique_name(pod.target, names);
  append(pods, std::move(candidates));
  candidates = std::move(pods);
  live.set_candidates(candidates);
  return {};
}

Result<Connections> connect(ConnectOptions options, std::set<std::string> taken_names) {
  std::vector<Candidate> candidates = TRY(discover(options.selection, options.trace));
  if (size_t& streams = options.selection.parallel; streams == kAsManyAsFit) {
    streams = candidates.size() > kUsualStreams
                  ? streams_that_fit(measure_controller_room(), options.selection)
                  : kUsualStreams;
  }
  std::optional<Process> local_agent;
  if (options.selection.names_targets()) {
    use_light_threads();  // not for a forked agent, whose libraries expect the usual stacks
  } else {
    candidates.push_back({.target = local_target()});
    candidates.back().target.node = options.selection.own_node;
    // A fork saves loading the binary a second time.
    local_agent.emplace(TRY(Process::fork(options.local_agent)));
  }
  for (Candidate& candidate : candidates) make_unique_name(candidate.target, taken_names);
  std::vector<Candidate> node_pods = Kubectl(options.selection, options.trace).find_node_pods(candidates);
  for (Candidate& pod : node_pods) make_unique_name(pod.target, taken_names);
  auto fleet = std::make_unique<LiveFleet>(options, candidates, node_pods, std::move(local_agent));
  return Connections{options.selection, std::move(candidates), std::move(fleet), std::move(node_pods),
                     options.trace};
}

void make_unique_name(Target& target, std::set<std::string>& taken) {
  const std::string given = target.name;
  for (int copy = 2; !taken.insert(target.name).second; ++copy)
    target.name = fmt::format("{}#{}", given, copy);
}

}  // namespace railcheck::fleet
