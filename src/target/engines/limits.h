#pragma once

// What this process may use, and where it should run.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/units.h"

namespace railcheck::engines {

// An empty limit is no limit.
struct Limits {
  std::optional<uint64_t> locked_bytes;
  std::optional<uint64_t> cgroup_free_bytes;  // page cache counts as free
  double cpus = 1;                            // the lower of the CPU set and the quota
};

Limits own_limits();
// The tightest limits of the process's cgroup and its parents, version 1 or 2, as seen under `root`.
Limits cgroup_limits(const std::string& root, double cpus);

inline constexpr uint64_t kSmallestBuffer = 8 * kKiB;  // two packets of the largest MTU

// The size of each of two host buffers: `wanted`, halved until they leave the workload most of its memory
// and the queues half of what may be locked. `neighbours` such pairs share the cgroup.
Result<uint64_t> fit_host_buffers(uint64_t wanted, const Limits& limits, int neighbours);

// Whether every end can have a CPU to spin on. If not, the quota would stop them all for part of each period.
bool can_spin(const Limits& limits, int neighbours);

// Keeps this thread, the threads that it starts and their new memory on a NUMA node, as far as the CPU set
// allows. It can be moved to another node later.
class NumaPin {
 public:
  NumaPin();
  void move_to(std::optional<int> node);

 private:
  std::vector<int> allowed_cpus_;
  std::optional<int> node_;
};

}  // namespace railcheck::engines
