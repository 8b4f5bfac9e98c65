// nccl-tests and mpirun are stand-in scripts here: they print what the real programs do.

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <mutex>

#include "base/process.h"
#include "base/text.h"
#include "control/fabric/standard/standard_tests.h"
#include "protocol/tools.h"
#include "support/hosts.h"
#include "support/temp_dir.h"

namespace railcheck::fabric {
namespace {

// Runs the programs of one folder, and knows no other request.
class FolderAgent final : public fleet::Agent {
 public:
  explicit FolderAgent(std::string folder) : folder_(std::move(folder)) {}

  void stop(const fleet::Worker& /*worker*/) override {}

 private:
  uint64_t send(const fleet::Worker& /*worker*/, std::string_view method, std::string body,
                double seconds) override {
    Result<std::string> reply = serve(method, body, seconds);
    const std::scoped_lock lock(mutex_);
    replies_.push_back(std::move(reply));
    return replies_.size() - 1;
  }

  Result<std::string> receive(uint64_t id) override {
    const std::scoped_lock lock(mutex_);
    return replies_.at(id);
  }

  Result<std::string> serve(std::string_view method, const std::string& body, double seconds) const {
    const Deadline deadline = Deadline::after(seconds);
    if (method == protocol::FindTool::kMethod) {
      const auto request = TRY(from_json<protocol::FindTool>(body));
      protocol::ToolInfo info{find_program(request.program, {{"PATH", folder_}}).value_or("")};
      if (request.with_help && !info.path.empty())
        info.help = TRY(run_process({{info.path, "--help"}}, deadline)).output;
      return to_json(info);
    }
    if (method != protocol::RunTool::kMethod) return fail("no NCCL here");
    const ProcessOutput result =
        TRY(run_process({TRY(from_json<protocol::RunTool>(body)).command.argv}, deadline));
    return to_json(protocol::ShellOutput{result.exit_code, result.output, result.errors});
  }

  std::string folder_;
  std::mutex mutex_;
  std::vector<Result<std::string>> replies_;
};

class FolderFleet final : public fleet::Fleet {
 public:
  explicit FolderFleet(const std::string& folder) : agent_(std::make_shared<FolderAgent>(folder)) {}

  size_t capacity() const override { return 2; }
  Result<std::shared_ptr<fleet::Agent>> connect(const Target& /*target*/) override { return agent_; }

 private:
  std::shared_ptr<fleet::Agent> agent_;
};

class NcclRccl : public testing::Test {
 protected:
  void add_program(const std::string& name, const std::string& script) {
    chmod(folder_.write(name, "#!/bin/sh\n" + script).c_str(), S_IRWXU);
  }

  // 1 GiB in 4000 us is 470 GB/s among 8 ranks. With `mpi` it sees the hosts that mpirun names.
  void add_all_reduce(int usec, bool mpi = true, int wrong = 0) {
    add_program("all_reduce_perf", fmt::format(R"(echo '# nThread 1 nGpus 8 minBytes 1 maxBytes 1073741824'
for host in {}; do for gpu in 0 1 2 3 4 5 6 7; do
  echo "#  Rank 0 Group 0 Pid 1 on $host device $gpu [0000:19:00] NVIDIA H100 80GB HBM3"
done; done
echo '# size count type redop root time algbw busbw #wrong time algbw busbw #wrong'
echo '1073741824 268435456 float sum -1 {} 1 1 {} 1 1 1 0'
echo '# Avg bus bandwidth : 1'
)",
                                               mpi ? "${HOSTS:-here}" : "here", usec, wrong));
  }

  void add_mpirun() {
    add_program("mpirun", R"(case $1 in --help) echo 'mpirun (Open MPI) 4.1.6'; exit ;; esac
while case $1 in /*|true) false ;; esac; do shift; done
HOSTS='gpu-1 gpu-2' exec "$@"
)");
  }

  Report run(int hosts) {
    const std::vector<Host> fleet_hosts = test::fleet_of(hosts);
    const Policy policy;
    const std::vector<analysis::Topology> topologies = analysis::survey(fleet_hosts, policy);
    std::vector<const analysis::Topology*> targets;
    targets.reserve(topologies.size());
    for (const analysis::Topology& topology : topologies) targets.push_back(&topology);
    FolderFleet fleet(folder_.path());
    Report report;
    run_nccl_tests({fleet, targets, policy, TestOptions{}, [](std::string_view) {}}, report);
    return report;
  }

 private:
  test::TempDir folder_;
};

TEST_F(NcclRccl, IsJudgedLikeTheBuiltInTest) {
  add_all_reduce(4000);
  const Report report = run(1);
  const Measurement& measurement = report.measurements.at(0);
  EXPECT_EQ(measurement.test.text(), "nccl-rccl.all-reduce");
  EXPECT_NEAR(*measurement.busbw_gbs, 469.8, 0.1);
  EXPECT_TRUE(contains(*measurement.command, "all_reduce_perf -b 134217728 -e 1073741824 -f 2 -g 8"));
  EXPECT_EQ(report.findings.at(0).status, Status::pass);

  add_all_reduce(40000);
  EXPECT_LE(severity_rank(run(1).findings.at(0).status), severity_rank(Status::warn));
}

TEST_F(NcclRccl, WrongValuesAndErrorsAreFindings) {
  add_all_reduce(4000, true, 3);
  EXPECT_EQ(run(1).findings.at(0).check, "test.integrity");

  add_program(
      "all_reduce_perf",
      R"(echo "a:1:2 [0] shm.cc:1 NCCL WARN Error while creating shared memory segment /dev/shm/nccl-x"
echo "a: Test NCCL failure common.cu:1 'unhandled system error'"; exit 3)");
  const Finding finding = run(1).findings.at(0);
  EXPECT_EQ(finding.status, Status::fail);
  EXPECT_TRUE(contains(finding.consequence, "/dev/shm/nccl-x"));
}

TEST_F(NcclRccl, AMissingProgramIsNoVerdict) {
  const Report report = run(1);
  EXPECT_TRUE(report.findings.empty());
  EXPECT_TRUE(contains(report.unverified.at(0), "--install-deps"));
}

TEST_F(NcclRccl, AMissingCollectiveIsNoPass) {
  add_all_reduce(4000);
  add_program("all_gather_perf", R"(exec "${0%/*}/all_reduce_perf")");
  const Strings unverified = run(1).unverified;
  ASSERT_EQ(unverified.size(), 1);
  EXPECT_TRUE(contains(unverified[0], "alltoall_perf not found"));
  add_program("alltoall_perf", R"(exec "${0%/*}/all_reduce_perf")");
  EXPECT_EQ(run(1).unverified, Strings{});
}

TEST_F(NcclRccl, AWarningInsideDoesNotKeepATargetFromCrossing) {
  add_all_reduce(7700);
  add_mpirun();
  const Report report = run(2);
  EXPECT_EQ(report.findings.at(0).status, Status::warn);
  EXPECT_TRUE(contains(report.notes.back(), "through mpirun"));
}

TEST_F(NcclRccl, CrossesTargetsThroughAnMpirunThatWorks) {
  add_all_reduce(4000);
  add_mpirun();
  const Report report = run(2);
  EXPECT_TRUE(contains(report.notes.back(), "through mpirun"));
  EXPECT_EQ(report.measurements.back().from.device, "16 ranks");
  EXPECT_FALSE(contains(*report.measurements.back().command, "NCCL_IB_DISABLE"));
}

TEST_F(NcclRccl, OtherwiseSaysWhyTheBuiltInTestRuns) {
  const auto notes = [&] { return join(run(2).notes, "\n"); };
  add_all_reduce(4000, false);
  EXPECT_TRUE(contains(notes(), "built-in nccl test runs instead: there is no mpirun"));
  add_program("mpirun", "exit 255");
  EXPECT_TRUE(contains(notes(), "built-in nccl test runs instead: mpirun cannot start a process"));
  add_mpirun();
  EXPECT_TRUE(contains(notes(), "built-in nccl test runs instead: all_reduce_perf is built without MPI"));
}

}  // namespace
}  // namespace railcheck::fabric
