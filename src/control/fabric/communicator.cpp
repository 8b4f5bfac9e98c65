#include "control/fabric/communicator.h"

#include <algorithm>
#include <mutex>

#include "base/parallel.h"
#include "base/units.h"
#include "control/fabric/engine_call.h"
#include "protocol/nccl.h"

namespace railcheck::fabric {
namespace {

// For a step that every rank takes. Joining, and the first operation of a kind, make all the connections.
constexpr double kNcclStepSeconds = 120;

constexpr uint64_t kSmallCollective = 8 * kKiB;
constexpr uint64_t kGrowth = 8;
constexpr double kLongestOperation = 1;
constexpr double kTimedSeconds = 0.3;
constexpr int kFewestIterations = 2;
constexpr int kMostIterations = 50;

class Communicator {
 public:
  Communicator(const TestContext& context, std::vector<analysis::GroupRank> ranks)
      : context_(context),
        run_{.ranks = std::move(ranks), .shares_gpus = context.options.ranks_per_gpu > 1},
        agents_(run_.ranks.size()) {}

  analysis::GroupRun run() {
    if (connect() && open() && join() && measure()) {
      run_.transports = on_every_rank([](size_t) { return protocol::LeaveNccl{}; });
    }
    stop();
    return std::move(run_);
  }

 private:
  size_t size() const { return run_.ranks.size(); }
  static fleet::Worker worker(size_t rank) { return {fmt::format("nccl:{}", rank)}; }

  void stop() const {
    for (size_t rank = 0; rank < size(); ++rank) {
      if (agents_[rank]) agents_[rank]->stop(worker(rank));
    }
  }

  // True for the first failure; the later ones follow from it.
  bool note_fault(FlowFault fault, std::optional<size_t> rank) {
    const std::lock_guard lock(mutex_);
    if (run_.fault) return false;
    run_.fault = std::move(fault);
    run_.faulty_rank = rank;
    return true;
  }

  // Each rank's answer, or none if one failed. The others would wait for it in vain, so they are stopped.
  template <typename Make, typename R = std::invoke_result_t<Make, size_t>>
  std::vector<decltype(R::Reply::value)> on_every_rank(const Make& make) {
    std::vector<fleet::Pending<R>> pending;
    pending.reserve(size());
    for (size_t rank = 0; rank < size(); ++rank) {
      pending.push_back(agents_[rank]->start(worker(rank), make(rank), kNcclStepSeconds));
    }
    std::vector<decltype(R::Reply::value)> values(size());
    parallel_for(size(), size(), [&](size_t rank) {
      auto reply = agents_[rank]->finish(pending[rank]);
      const std::optional<FlowFault> fault = fault_in(reply);
      if (!fault) {
        values[rank] = std::move(reply->value);
        return;
      }
      const bool timed_out = !reply && reply.error().code == fleet::kTimedOut;
      const FlowFault hang{
          .error = FlowError::dead,
          .message = fmt::format("{} did not end in {}", R::kMethod, format_seconds(kNcclStepSeconds))};
      if (timed_out ? note_fault(hang, std::nullopt) : note_fault(*fault, rank)) stop();
    });
    if (run_.fault) values.clear();
    return values;
  }

  bool connect() {
    const auto starts_target = [&](size_t rank) {
      return rank == 0 || run_.ranks[rank].topology != run_.ranks[rank - 1].topology;
    };
    parallel_for(size(), context_.fleet.capacity(), [&](size_t rank) {
      if (!starts_target(rank)) return;
      const auto agent = context_.fleet.connect(run_.ranks[rank].topology->host->target);
      if (agent) {
        agents_[rank] = *agent;
      } else {
        note_fault({.error = FlowError::lost, .message = agent.error().message}, rank);
      }
    });
    for (size_t rank = 0; rank < size(); ++rank) {
      if (!starts_target(rank)) agents_[rank] = agents_[rank - 1];
    }
    return !run_.fault;
  }

  NcclRank describe(size_t rank) const {
    const auto& [topology, gpu] = run_.ranks[rank];
    NcclRank described{.gpu = gpu_ref(*gpu), .numa_node = gpu->numa_node};
    if (const WorkloadLibrary* library = topology->host->library(described.gpu.amd ? "rccl" : "nccl")) {
      described.library = library->path;
    }
    // Pods with the node's host name would try to share memory, which they cannot.
    const auto beside = [&, own = topology](const analysis::GroupRank& other) {
      return other.topology != own && other.topology->host->machine_id() == own->host->machine_id();
    };
    if (any_of(run_.ranks, beside)) described.host_id = topology->host->target.name;
    // NCCL refuses two ranks on one GPU of one host.
    if (run_.shares_gpus) {
      described.host_id = fmt::format("railcheck-rank-{}", rank);
      described.loopback = run_.ranks.front().topology == run_.ranks.back().topology;
    }
    return described;
  }

  bool open() {
    const std::vector<NcclRankInfo> infos =
        on_every_rank([&](size_t rank) { return protocol::OpenNccl{describe(rank)}; });
    if (infos.empty()) return false;
    run_.library = (run_.ranks.front().gpu->vendor == kVendorAmd ? "RCCL " : "NCCL ") + infos.front().version;
    // A rank's two buffers take half of its share of the free memory, at most.
    for (const NcclRankInfo& info : infos) {
      most_bytes_ = std::min(most_bytes_, info.free_bytes / 4 / context_.options.ranks_per_gpu);
    }
    return true;
  }

  bool join() {
    const auto id = agents_.front()->call(worker(0), protocol::MakeNcclId{}, kEngineOpenSeconds);
    if (const std::optional<FlowFault> fault = fault_in(id)) {
      note_fault(*fault, 0);
      return false;
    }
    on_every_rank([&](size_t rank) {
      return protocol::JoinNccl{id->value, static_cast<int>(rank), static_cast<int>(size())};
    });
    return !run_.fault;
  }

  // Empty if it failed.
  std::optional<analysis::CollectiveReading> time(Collective collective, uint64_t bytes, int iterations) {
    // Whole 16-byte pieces for each rank, as NCCL is slower on others.
    const uint64_t unit = 16 * size();
    analysis::CollectiveReading reading{collective,
                                        std::max(std::min(bytes, most_bytes_) / unit, uint64_t{1}) * unit};
    const std::vector<CollectiveResult> results =
        on_every_rank([&](size_t) { return protocol::RunCollective{collective, reading.bytes, iterations}; });
    if (results.empty()) return std::nullopt;
    for (size_t rank = 0; rank < size(); ++rank) {
      reading.seconds = std::max(reading.seconds, results[rank].seconds);
      if (results[rank].wrong > 0) reading.wrong_ranks.push_back(rank);
    }
    return reading;
  }

  // Climbs to `goal` in steps, since a size that suits NVLink would take minutes over a fall-back to TCP.
  bool climb(Collective collective, uint64_t goal) {
    goal = std::min(goal, most_bytes_);
    uint64_t bytes = goal;
    while (bytes > 4 * kMiB) bytes /= kGrowth;
    std::optional<analysis::CollectiveReading> reading = time(collective, bytes, kFewestIterations);
    for (bool last = false; reading && reading->wrong_ranks.empty() && !last;) {
      // The time grows no faster than the size.
      const bool grows = bytes < goal && reading->seconds * kGrowth < 2 * kLongestOperation;
      const double estimate = reading->seconds * (grows ? kGrowth : 1);
      if (grows) bytes = bytes * kGrowth * 2 > goal ? goal : bytes * kGrowth;
      last = !grows || bytes == goal;
      const double iterations =
          std::clamp<double>(kTimedSeconds / estimate, kFewestIterations, kMostIterations);
      reading = time(collective, bytes, last ? static_cast<int>(iterations) : kFewestIterations);
    }
    if (reading) run_.readings.push_back(*reading);
    return reading.has_value();
  }

  bool measure() {
    std::vector<uint64_t> sizes = context_.options.sizes;
    if (sizes.empty()) sizes = {kSmallCollective, std::clamp<uint64_t>(size() * 64 * kMiB, kGiB, 8 * kGiB)};
    for (const Collective collective :
         {Collective::all_reduce, Collective::all_gather, Collective::all_to_all}) {
      for (const uint64_t bytes : sizes) {
        if (!climb(collective, bytes)) return false;
      }
    }
    return true;
  }

  const TestContext& context_;
  analysis::GroupRun run_;
  std::vector<std::shared_ptr<fleet::Agent>> agents_;
  uint64_t most_bytes_ = UINT64_MAX;
  std::mutex mutex_;
};

}  // namespace

analysis::GroupRun run_communicator(const TestContext& context, std::vector<analysis::GroupRank> ranks) {
  return Communicator(context, std::move(ranks)).run();
}

}  // namespace railcheck::fabric
