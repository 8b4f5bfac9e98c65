#include "target/engines/limits.h"

#include <linux/capability.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "target/engines/fault.h"

namespace railcheck::engines {
namespace {

constexpr uint64_t kNoMemoryLimit = uint64_t{1} << 60;  // version 1 spells "none" as a huge number
constexpr uint64_t kShareOfFreeMemory = 4;

std::string text_of(const std::string& path) { return read_file(path).value_or(""); }

// The number after `key` in a file of "key value" lines.
uint64_t keyed_number(std::string_view text, std::string_view key, int base = 10) {
  for (const std::string_view line : split_lines(text)) {
    const auto words = split_words(line);
    if (words.size() == 2 && words[0] == key) return parse_uint(words[1], base).value_or(0);
  }
  return 0;
}

void tighten_memory(Limits& limits, const std::string& folder, bool unified) {
  const auto most = parse_uint(text_of(folder + (unified ? "/memory.max" : "/memory.limit_in_bytes")));
  const auto used = parse_uint(text_of(folder + (unified ? "/memory.current" : "/memory.usage_in_bytes")));
  if (!most || !used || *most >= kNoMemoryLimit) return;
  const std::string stat = text_of(folder + "/memory.stat");
  const uint64_t cache = keyed_number(stat, unified ? "active_file" : "total_active_file") +
                         keyed_number(stat, unified ? "inactive_file" : "total_inactive_file");
  const uint64_t held = *used - std::min(*used, cache);
  const uint64_t free = *most - std::min(*most, held);
  limits.cgroup_free_bytes = std::min(free, limits.cgroup_free_bytes.value_or(free));
}

void tighten_cpus(Limits& limits, const std::string& folder, bool unified) {
  const std::string text =
      unified ? text_of(folder + "/cpu.max")
              : text_of(folder + "/cpu.cfs_quota_us") + text_of(folder + "/cpu.cfs_period_us");
  const auto words = split_words(text);
  if (words.size() != 2) return;
  const double quota = parse_double(words[0]).value_or(0);
  const double period = parse_double(words[1]).value_or(0);
  if (quota > 0 && period > 0) limits.cpus = std::min(limits.cpus, quota / period);
}

// CAP_IPC_LOCK lifts the limit, but only in the initial user namespace.
bool may_lock_freely() {
  const uint64_t capabilities = keyed_number(text_of("/proc/self/status"), "CapEff:", 16);
  return ((capabilities >> CAP_IPC_LOCK) & 1) != 0 && contains(text_of("/proc/self/uid_map"), "4294967295");
}

std::vector<int> affinity() {
  cpu_set_t set;
  std::vector<int> cpus;
  if (sched_getaffinity(0, sizeof set, &set) != 0) return cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

// `list` is such as "0-55,112-167".
bool lists_cpu(std::string_view list, int cpu) {
  const auto ranges = split(list, ',');
  return std::any_of(ranges.begin(), ranges.end(), [&](std::string_view range) {
    const auto ends = split(range, '-');
    return !ends.empty() && parse_int(ends.front()).value_or(cpu + 1) <= cpu &&
           cpu <= parse_int(ends.back()).value_or(-1);
  });
}

}  // namespace

Limits cgroup_limits(const std::string& root, double cpus) {
  Limits limits{.cpus = cpus};
  const std::string memberships = text_of(root + "/proc/self/cgroup");
  for (const std::string_view line : split_lines(memberships)) {
    const auto fields = split(line, ':');
    if (fields.size() < 3) continue;
    const bool unified = fields[1].empty();
    const Strings controllers = split_list(fields[1]);
    // A container may have only its own group mounted, at the top; the walk ends there in any case.
    std::string_view group = line.substr(fields[0].size() + fields[1].size() + 2);
    for (;; group = group.substr(0, group.rfind('/'))) {
      const std::string folder = fmt::format("{}/sys/fs/cgroup/{}{}", root, fields[1], group);
      if (unified || has(controllers, "memory")) tighten_memory(limits, folder, unified);
      if (unified || has(controllers, "cpu")) tighten_cpus(limits, folder, unified);
      if (!contains(group, "/")) break;
    }
  }
  return limits;
}

Limits own_limits() {
  Limits limits = cgroup_limits("", std::max(1.0, static_cast<double>(affinity().size())));
  rlimit locked{};
  if (getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur != RLIM_INFINITY && !may_lock_freely()) {
    limits.locked_bytes = locked.rlim_cur;
  }
  return limits;
}

Result<uint64_t> fit_host_buffers(uint64_t wanted, const Limits& limits, int neighbours) {
  const uint64_t lockable = limits.locked_bytes.value_or(UINT64_MAX) / 2;
  const uint64_t spare = limits.cgroup_free_bytes.value_or(UINT64_MAX) / kShareOfFreeMemory / neighbours;
  uint64_t bytes = std::max(wanted, kSmallestBuffer);
  while (2 * bytes > std::min(lockable, spare) && bytes > kSmallestBuffer) {
    bytes = std::max(bytes / 2, kSmallestBuffer);
  }
  if (2 * bytes > lockable) {
    return fail_as(FlowError::unavailable,
                   "the locked-memory limit of {} is too small for RDMA buffers: raise `ulimit -l`, or grant "
                   "IPC_LOCK",
                   format_bytes(*limits.locked_bytes));
  }
  if (2 * bytes > spare) {
    return fail_as(FlowError::unavailable, "only {} is free under the cgroup's memory limit",
                   format_bytes(*limits.cgroup_free_bytes));
  }
  return bytes;
}

bool can_spin(const Limits& limits, int neighbours) { return limits.cpus >= neighbours + 1; }

NumaPin::NumaPin() : allowed_cpus_(affinity()) {}

void NumaPin::move_to(std::optional<int> node) {
  if (node == node_) return;
  node_ = node;

  const std::string list = node ? text_of(fmt::format("/sys/devices/system/node/node{}/cpulist", *node)) : "";
  std::vector<int> cpus = allowed_cpus_;
  std::erase_if(cpus, [&](int cpu) { return !lists_cpu(list, cpu); });
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int cpu : cpus.empty() ? allowed_cpus_ : cpus) CPU_SET(cpu, &set);
  sched_setaffinity(0, sizeof set, &set);

  // Containers often forbid this call. Memory then lands where it is first touched, which is the same node.
  constexpr int kMaskBits = 64;
  if (node && *node >= 0 && *node < kMaskBits) {
    const uint64_t mask = uint64_t{1} << *node;
    syscall(SYS_set_mempolicy, MPOL_PREFERRED, &mask, kMaskBits + 1);
  } else {
    syscall(SYS_set_mempolicy, MPOL_DEFAULT, nullptr, 0);
  }
}

}  // namespace railcheck::engines
