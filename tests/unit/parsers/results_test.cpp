#include <gtest/gtest.h>

#include "base/file.h"
#include "base/text.h"
#include "model/json.h"
#include "parsers/capture.h"
#include "support/temp_dir.h"

namespace railcheck::parsers {
namespace {

constexpr std::string_view kWriteBw = R"(                    RDMA_Write BW Test
 Dual-port       : OFF		Device         : mlx5_7
 Number of qps   : 4		Transport type : IB
 Mtu             : 4096[B]
 Link type       : Ethernet
 GID index       : 5
 #bytes     #iterations    BW peak[MiB/sec]    BW average[MiB/sec]   MsgRate[Mpps]
 1048576    9000             0.00               46000.00		   0.046000
---------------------------------------------------------------------------------------
)";

constexpr std::string_view kAllReduce = R"(# nThread 1 nGpus 1 minBytes 8 maxBytes 1073741824 step: 2(factor)
#  Rank  0 Group  0 Pid     10 on alpha device  0 [0000:1b:00] NVIDIA H200
#  Rank  1 Group  0 Pid     11 on beta device  0 [0000:1b:00] NVIDIA H200
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
   536870912     134217728     float     sum      -1    11500   46.68   46.68      0    11400   47.09   47.09      0
  1073741824     268435456     float     sum      -1  2.3e+04   47.00   47.00      0    22700   47.30   47.30      0
# Out of bounds values : 0 OK
# Avg bus bandwidth    : 47.0175
)";

std::string prefixed(std::string_view text, std::string_view prefix) {
  std::string result;
  for (const std::string_view line : split_lines(text)) result += fmt::format("{}{}\n", prefix, line);
  return result;
}

Strings lines_of(std::string_view bytes, size_t piece) {
  Strings lines;
  LineSplitter splitter([&](std::string_view line, bool after_cr) {
    lines.push_back((after_cr ? "+" : "") + std::string(line));
  });
  for (size_t at = 0; at < bytes.size(); at += piece) splitter.feed(bytes.substr(at, piece));
  splitter.finish();
  return lines;
}

TEST(LineSplitter, GivesTheSameLinesHoweverTheBytesArrive) {
  const std::string text = "the first line\r\nsecond\n\nthird\rlast";
  const Strings expected{"the first line", "second", "", "third", "+last"};
  for (const size_t piece : {1U, 2U, 3U, 7U, 100U}) {
    EXPECT_EQ(lines_of(text, piece), expected);
  }
}

TEST(LineSplitter, DropsTheRestOfAnEndlessLine) {
  const Strings lines = lines_of(std::string(3 * kMaxLineBytes, 'x') + "\nnext", 4096);
  ASSERT_EQ(lines.size(), 2);
  EXPECT_EQ(lines[0].size(), kMaxLineBytes);
  EXPECT_EQ(lines[1], "next");
}

TEST(CleanLine, RemovesColoursAndPrefixesButNotBrackets) {
  EXPECT_EQ(clean_line("\x1b[1;36m(Worker pid=7)\x1b[0;0m [rank3]: text"), "text");
  EXPECT_EQ(clean_line("[4mGPU0 ^[[0m"), "GPU0");
  EXPECT_EQ(clean_line("[  5] local [0] Mtu 4096[B] [1m"), "[  5] local [0] Mtu 4096[B]");
}

TEST(Phrases, GiveWhatFollowsTheEarliest) {
  const Phrases phrases({"exit code", "exitcode", "core"});
  EXPECT_EQ(phrases.after_first("its exitcode: 9, core"), ": 9, core");
  EXPECT_EQ(phrases.after_first("a core"), "");
  EXPECT_FALSE(phrases.any_in("exit cod"));
}

TEST(Capture, PrefixesMakeNoDifference) {
  const auto read = [](std::string_view text) {
    Capture capture = parse_capture(text);
    capture.log.streams.clear();  // these keep who wrote a line and when, which a prefix tells
    return capture_to_json(capture);
  };
  for (const std::string_view text : {kWriteBw, kAllReduce}) {
    const std::string plain = read(text);
    for (const std::string_view prefix : {"[1,0]<stdout>:", " 7: ", "gpu-01: ", "2026-01-02T03:04:05.678Z ",
                                          "> ", "[pod/decode-0/vllm] ", "\x1b[32m", "[0] ", "bench-1  | "}) {
      EXPECT_EQ(read(prefixed(text, prefix)), plain) << prefix;
    }
  }
}

TEST(Capture, MpirunsTagsInsideARowMakeNoDifference) {
  const std::string tagged =
      replace_all(prefixed(kAllReduce, "[1,0]<stdout>:"), " -1 ", " -1[1,0]<stdout>: ");
  ASSERT_TRUE(contains(tagged, "-1[1,0]"));
  EXPECT_EQ(to_json(parse_capture(tagged).nccl_tests), to_json(parse_capture(kAllReduce).nccl_tests));
}

TEST(Perftest, AMegabyteIsAMebibyte) {
  const PerftestRun run = parse_capture(kWriteBw).perftest.at(0);
  EXPECT_EQ(run.verb, "write");
  EXPECT_EQ(run.device, "mlx5_7");
  EXPECT_EQ(run.gid_index, 5);
  EXPECT_EQ(run.queue_pairs, 4);
  EXPECT_NEAR(*run.rows.at(0).gbps, 385.876, 0.001);
  EXPECT_TRUE(run.complete);
}

TEST(Perftest, ASlowLinkIsReadFromTheMessageRate) {
  const PerftestRun run =
      parse_capture(
          "#bytes #iterations BW peak[Gb/sec] BW average[Gb/sec] MsgRate[Mpps]\n"
          "65536 152 0.00 0.04 0.000076Conflicting CPU frequency values detected: 1 != 2\n")
          .perftest.at(0);
  EXPECT_NEAR(*run.rows.at(0).gbps, 0.03985, 0.0001);
}

TEST(Perftest, ReadsTimedLatencyAndUnquotedJson) {
  const Capture timed =
      parse_capture("Send Latency Test\n#bytes #iterations t_avg[usec] tps average\n2 90000 3.25 153000.1\n");
  EXPECT_EQ(timed.perftest.at(0).rows.at(0).mean_usec, 3.25);
  const Capture json = parse_capture(
      "{\ntest_info: {\ntest: RDMA_Read_BW_Test,\nDevice: \"mlx5_2\",\n},\nresults: {\nMsgSize: 65536,\n"
      "BW_average: 196.61,\nMsgRate: 0.375,\n}\n}\n");
  EXPECT_EQ(json.perftest.at(0).unit, "Gb/sec");
  EXPECT_EQ(json.perftest.at(0).rows.at(0).gbps, 196.61);
}

TEST(Perftest, ASweepThatStopsIsIncomplete) {
  const std::string start =
      "#bytes #iterations BW peak[Gb/sec] BW average[Gb/sec] MsgRate[Mpps]\n2 5000 0.1 0.1 3.0\n";
  EXPECT_FALSE(parse_capture(start + "4 5000 0.2 0.2 3.0\n8 50").perftest.at(0).complete);
  EXPECT_TRUE(parse_capture(start + "8388608 5000 390 390 0.005\n").perftest.at(0).complete);
}

TEST(Iperf3, TheReceiversSumIsTheFigure) {
  const Iperf3Run run = parse_capture(R"(Connecting to host 192.0.2.2, port 5201
[  5] local 192.0.2.1 port 40000 connected to 192.0.2.2 port 5201
[  7] local 192.0.2.1 port 40002 connected to 192.0.2.2 port 5201
[SUM]   0.00-1.00   sec  2.50 GBytes  21.0 Gbits/sec    0
[  5]   0.00-1.00   sec  1.25 GBytes  10.5 Gbits/sec    3             sender
[  5]   0.00-1.00   sec  1.25 GBytes  10.4 Gbits/sec                  receiver
[SUM]   0.00-1.00   sec  2.50 GBytes  21.0 Gbits/sec    7             sender
[SUM]   0.00-1.00   sec  2.50 GBytes  20.8 Gbits/sec                  receiver
)")
                            .iperf3.at(0);
  EXPECT_DOUBLE_EQ(*run.gbps, 20.8);
  EXPECT_EQ(run.retransmits, 7);
  EXPECT_EQ(run.client, "192.0.2.1");
}

TEST(Iperf3, ReadsUdpLossAndCutOffJson) {
  const Iperf3Run udp =
      parse_capture("[  5]   0.00-1.00   sec  1.22 MBytes  10.2 Mbits/sec  0.074 ms  4/40 (10%)  receiver\n")
          .iperf3.at(0);
  EXPECT_TRUE(udp.udp);
  EXPECT_EQ(udp.lost_percent, 10);
  EXPECT_FALSE(parse_capture("$ iperf3 -J\n{\n\"start\": {\n\"connected\": [],\n$ exit\n").iperf3.at(0).gbps);
}

TEST(Iperf3, BothWaysGiveTheSlowerAndTwoSummariesTwoRuns) {
  const std::string header = "[ ID][Role] Interval  Transfer  Bitrate\n";
  const std::string totals =
      "[  5][TX-C]   0.00-1.00   sec  250 MBytes  2.10 Gbits/sec  receiver\n"
      "[  7][RX-C]   0.00-1.00   sec  2.5 GBytes  21.0 Gbits/sec  receiver\n";
  const std::string stream = "[  5] local 192.0.2.1 port 40000 connected to 192.0.2.2 port 5201\n";
  const std::vector<Iperf3Run> runs =
      parse_capture(stream + stream + header + totals + header + totals).iperf3;
  ASSERT_EQ(runs.size(), 2);
  EXPECT_DOUBLE_EQ(*runs[0].gbps, 2.1);
}

TEST(NcclTests, ReadsRanksRowsAndTheEnd) {
  const NcclTestsRun run = parse_capture(kAllReduce).nccl_tests.at(0);
  EXPECT_EQ(run.hosts, (Strings{"alpha", "beta"}));
  EXPECT_EQ(run.gpu, "NVIDIA H200");
  EXPECT_EQ(run.largest()->usec, 23000);
  EXPECT_EQ(run.largest()->in_place_busbw_gbs, 47.3);
  EXPECT_EQ(run.average_busbw_gbs, 47.0175);
}

TEST(NcclTests, ARowThatIsCutShortIsNoRow) {
  const std::string_view text = kAllReduce.substr(0, kAllReduce.find("47.30      0") + 5);
  EXPECT_EQ(parse_capture(text).nccl_tests.at(0).rows.size(), 1);
}

// kAllReduce with `other` after the first and the second part of each row.
std::string all_reduce_cut_by(std::string_view other) {
  std::string text(kAllReduce);
  for (const std::string_view end : {"sum      -1", "46.68      0", "47.00      0"})
    text = replace_all(text, end, fmt::format("{}{}", end, other));
  return text;
}

TEST(NcclTests, RowsThatOtherLinesCutIntoAreJoined) {
  const std::string whole = to_json(parse_capture(kAllReduce).nccl_tests);
  for (const std::string_view other :
       {"alpha:10:10 [0] NCCL INFO AllReduce: opCount 0\nbeta:11:11 [0] NCCL INFO 4 Bytes -> Algo 1\n",
        "10-0-0-7:10:10 [0] NCCL INFO Connected all rings\n", "alpha:10:10 NCCL CALL ncclGroupEnd()\n",
        "\nalpha:10:10 [0] a.cc:1 NCCL WARN odd\n16 channels\n", "\n2 4 8 16\n",
        "[1.5] [alpha:10 :0] a.c:1 UCX  INFO ep\n"}) {
    const std::string text = all_reduce_cut_by(other);
    for (const std::string& form : {text, prefixed(text, "0: "), prefixed(text, "[1,0]<stdout>:")})
      EXPECT_EQ(to_json(parse_capture(form).nccl_tests), whole) << form;
  }
}

TEST(NcclTests, ACountOfWrongValuesIsToldFromTheHostThatFollowsIt) {
  const std::string text =
      replace_all(all_reduce_cut_by("10-0-0-7:10:10 [0] NCCL INFO Launch\n"), "47.00      0", "47.00     12");
  EXPECT_EQ(parse_capture(replace_all(text, "alpha", "10-0-0-7")).nccl_tests.at(0).wrong_values(), 12);
}

TEST(NcclTests, PartsOfDifferentRowsAreNotJoined) {
  const std::string text = all_reduce_cut_by("alpha:10:10 [0] NCCL INFO Launch\n");
  const NcclTestsRun run =
      parse_capture(replace_all(text, "    11400   47.09   47.09      0\n", "")).nccl_tests.at(0);
  ASSERT_EQ(run.rows.size(), 1);
  EXPECT_EQ(run.rows[0].usec, 23000);
}

TEST(NcclTests, NumbersOutsideATableAreNotJoined) {
  EXPECT_TRUE(parse_capture("81 0 interrupts\n1 2 3 4\n5 6 7 8\n").nccl_tests.empty());
}

TEST(NcclTests, AnErrorInsideARowNamesItsHost) {
  const std::string text = all_reduce_cut_by("beta: Test NCCL failure common.cu:1 'remote process exited'\n");
  EXPECT_EQ(parse_capture(text).nccl_tests.at(0).error_host, "beta");
}

Strings hosts_after_a_line_of_gpu_1(std::string_view head) {
  return parse_capture(fmt::format("gpu-1:4100:4100 [0] NCCL INFO Launch\n{} [0] NCCL INFO Launch\n", head))
      .log.hosts;
}

TEST(LineWriters, OtherOutputInventsNoHost) {
  EXPECT_EQ(parse_capture(all_reduce_cut_by("alpha:10:10 [0] NCCL INFO Launch\n")).log.hosts,
            Strings{"alpha"});
  for (const std::string_view head : {"8 2 float sumgpu-1:7:7", "#  size  countgpu-1:7:7", "#gpu-1:7:7",
                                      "gpu-gpu-1:7:7", "12gpu-1:4100:4102", "u-1:4100:4102"})
    EXPECT_EQ(hosts_after_a_line_of_gpu_1(head), Strings{"gpu-1"}) << head;
}

TEST(LineWriters, AHostsFirstLineMayFollowTheStartOfAnother) {
  EXPECT_EQ(hosts_after_a_line_of_gpu_1("gpu-gpu-2:7:7"), (Strings{"gpu-1", "gpu-2"}));
  EXPECT_EQ(
      parse_capture("node1:7:7 [0] NCCL INFO Launch\nnodenode2:7:7 [0] NCCL INFO cudaDriverVersion 12040\n")
          .log.hosts,
      (Strings{"node1", "node2"}));
}

TEST(LineWriters, TheNameOnAProcesssFirstLineIsWhole) {
  for (const std::string_view head :
       {"big-gpu-1:4100:4100", "gpu-big-gpu-1:7:7", "INFO x bgpu-1:7:7", "12:00:01 12 7 0a3f9c:7:7"}) {
    const std::string text = fmt::format(
        "gpu-1:4100:4100 [0] NCCL INFO Launch\n{0} [0] NCCL INFO Bootstrap: Using eth0:192.0.2.1<0>\n{0} [0] "
        "NCCL INFO Launch\n",
        head);
    EXPECT_EQ(parse_capture(text).log.hosts,
              (Strings{"gpu-1", std::string(split(split(head, ' ').back(), ':')[0])}));
  }
}

TEST(LineWriters, ANameMayEndInAnother) {
  for (const std::string_view head : {"biggpu-1:7:7", "3: biggpu-1:7:7", "12:00:01 big-gpu-1:7:7",
                                      "u-1:4101:4101", "0a1b2c:7:7", "gpu-11:4100:4100"})
    EXPECT_EQ(hosts_after_a_line_of_gpu_1(head).size(), 2) << head;
}

TEST(NcclTests, ExtraColumnsDoNotShiftTheFigures) {
  const NcclTestsRun run = parse_capture(
                               "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong "
                               "algo proto nchannels\n"
                               "1024 256 float sum -1 20.1 4.00 7.00 2 20.2 4.10 7.10 1 Ring LL 4\n")
                               .nccl_tests.at(0);
  EXPECT_EQ(run.rows.at(0).busbw_gbs, 7);
  EXPECT_EQ(run.rows.at(0).in_place_busbw_gbs, 7.1);
  EXPECT_EQ(run.wrong_values(), 3);
  EXPECT_EQ(run.collective, "all-reduce");
}

TEST(Nixlbench, GoesByTheHeaderAndKnowsWhenRowsAreMissing) {
  const NixlbenchRun run = parse_capture(R"(NIXLBench Configuration
Op type (--op_type=[READ,WRITE])     : READ
Max block size (--max_block_size=N)  : 67108864
Block Size (B)  Batch Size  B/W (GB/Sec)  Aggregate B/W (GB/Sec)  Network Util (%)  Avg Lat. (us)
1048576         8           41.5          332.0                   83.0              25.3
)")
                               .nixlbench.at(0);
  EXPECT_EQ(run.operation, "read");
  EXPECT_EQ(run.rows.at(0).gbs, 41.5);
  EXPECT_EQ(run.rows.at(0).usec, 25.3);
  EXPECT_FALSE(run.complete());
}

}  // namespace
}  // namespace railcheck::parsers
