#include "target/engines/limits.h"

#include <gtest/gtest.h>

#include "base/text.h"
#include "support/temp_dir.h"
#include "target/engines/fault.h"

namespace railcheck::engines {
namespace {

TEST(Limits, TakeTheTightestOfAGroupAndItsParents) {
  const test::TempDir root;
  root.write("proc/self/cgroup", "0::/pod/main\n");
  root.write("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  root.write("sys/fs/cgroup/pod/memory.max", "1000\n");
  root.write("sys/fs/cgroup/pod/memory.current", "900\n");
  root.write("sys/fs/cgroup/pod/memory.stat", "anon 400\ninactive_file 300\nactive_file 200\n");
  root.write("sys/fs/cgroup/pod/main/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/pod/main/memory.max", "max\n");
  root.write("sys/fs/cgroup/pod/main/memory.current", "900\n");

  const Limits limits = cgroup_limits(root.path(), 64);
  EXPECT_EQ(limits.cpus, 1.5);
  EXPECT_EQ(limits.cgroup_free_bytes, 600U);
}

TEST(Limits, ReadVersionOneWhereOnlyTheContainersGroupIsMounted) {
  const test::TempDir root;
  root.write("proc/self/cgroup", "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "400000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n");
  root.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "1000\n");
  EXPECT_EQ(cgroup_limits(root.path(), 64).cpus, 4);
  EXPECT_EQ(cgroup_limits(root.path(), 64).cgroup_free_bytes, 4000U);

  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(cgroup_limits(root.path(), 64).cpus, 64);
  EXPECT_FALSE(cgroup_limits(root.path(), 64).cgroup_free_bytes);
}

TEST(Limits, ShrinkTheBuffers) {
  EXPECT_EQ(fit_host_buffers(16 * kMiB, {}, 8), 16 * kMiB);
  EXPECT_EQ(fit_host_buffers(16 * kMiB, {.locked_bytes = 8 * kMiB}, 8), 2 * kMiB);
  EXPECT_EQ(fit_host_buffers(16 * kMiB, {.locked_bytes = 64 * kKiB}, 8), 16 * kKiB);
  EXPECT_EQ(fit_host_buffers(16 * kMiB, {.cgroup_free_bytes = 256 * kMiB}, 8), 4 * kMiB);
}

TEST(Limits, ThatLeaveNoRoomAreNamed) {
  const FlowFault locked = fault_of(fit_host_buffers(kMiB, {.locked_bytes = 16 * kKiB}, 1).error());
  EXPECT_EQ(locked.error, FlowError::unavailable);
  EXPECT_TRUE(contains(locked.message, "locked-memory limit of 16 KiB"));
  EXPECT_TRUE(contains(fit_host_buffers(kMiB, {.cgroup_free_bytes = 0}, 1).error().message, "cgroup"));
}

TEST(Limits, AllowSpinningOnlyWithACpuToSpare) {
  EXPECT_TRUE(can_spin({.cpus = 9}, 8));
  EXPECT_FALSE(can_spin({.cpus = 8}, 8));
}

}  // namespace
}  // namespace railcheck::engines
