// Most lines of a long log are only skimmed. What is found must not depend on where in the log it stands.

#include <gtest/gtest.h>

#include "parsers/capture.h"
#include "parsers/log_time.h"

namespace railcheck::parsers {
namespace {

std::string repeated_lines(std::string_view line, size_t count) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text.append(line).push_back('\n');
  return text;
}

Capture deep_in_a_log(std::string_view lines) {
  return parse_capture(repeated_lines("loading", kAwakeLines + 10) + std::string(lines) + "\n" +
                       repeated_lines("loading the next shard of the weights", 150));
}

TEST(LongLogs, ShowEachKindOfTrouble) {
  for (const std::string_view line :
       {"KeyError: 'x'", "Killed", "Aborted", "Terminated", "worker ended with exit code 3",
        "Segmentation fault", "E0102 03:04:05.6 1 a.cc:1] no queue", "[E socket.cpp:9] no store",
        "level=fatal msg=gone", "CRITICAL nan", "panic: gone", "Traceback (most recent call last):",
        "Decode transfer failed", "Unable to reach the store", "the store gave a timeout",
        "\x1b[31mERROR\x1b[0m no checkpoint", "Segmentation\u00a0fault", "DeepEP timeout for combine receive",
        "a:1:2 [0] NCCL INFO Trees [0] 1a:1:3 [0] b.cc:1 NCCL WARN odd"}) {
    const std::string text = fmt::format("NCCL version 2.28.3\n{}", line);
    const LibraryLog near = parse_capture(text).log;
    const LibraryLog deep =
        deep_in_a_log(fmt::format("NCCL version 2.28.3\n{}{}", repeated_lines("loading", 9), line)).log;
    EXPECT_TRUE(near.job.crash || near.job.error || !near.events.empty()) << line;
    EXPECT_EQ(deep.job.crash.has_value(), near.job.crash.has_value()) << line;
    EXPECT_EQ(deep.job.error.has_value(), near.job.error.has_value()) << line;
    EXPECT_EQ(deep.events.size(), near.events.size()) << line;
  }
}

TEST(LongLogs, CountEveryChannelAndLineAcrossBlocks) {
  const Capture capture = parse_capture(
      repeated_lines("a:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 8[0] [send] via NET/IB/0/GDRDMA\r\n"
                     "a:1:2 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/IB [RO]; OOB eth0:192.0.2.1<0>\n"
                     "a:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 8[0] [send] via NET/IB/0 ",
                     1500));
  EXPECT_EQ(capture.lines, 4500);
  EXPECT_EQ(capture.log.net_channels, 3000);
  EXPECT_EQ(capture.log.gdr_channels, 1500);
  EXPECT_EQ(capture.log.garbled_channels, 0);
}

TEST(LongLogs, KeepTheTimeBeforeAnErrorAndTheLastSignOfLife) {
  const LibraryLog log =
      deep_in_a_log("INFO 01-02 03:04:05 [a.py:1] step\nloading\nKilled\n" + repeated_lines("loading", 9) +
                    "INFO: 192.0.2.1:1 - \"POST /v1 HTTP/1.1\" 200 OK")
          .log;
  const LogMoment& moment = log.streams.at(0).moments.at(0);
  EXPECT_EQ(format_log_time(moment.earliest.value_or(0)), "01-02 03:04:05");
  EXPECT_EQ(log.job.last_serving_line, moment.line + 10);
}

uint64_t line_of_crash(const std::string& text) {
  return parse_capture(text).log.job.crash.value_or(QuotedLine{}).line;
}

TEST(LineNumbers, AreThoseOfGrep) {
  EXPECT_EQ(line_of_crash("a\n\r 10%|#\r 20%|##\nKilled\n"), 3);
  EXPECT_EQ(line_of_crash("a\r\n\r 10%|#\r 20%|##\r\r\nKilled\r\n"), 3);
  EXPECT_EQ(line_of_crash("a\n\r 10%|#\rKilled\r 20%|##\nb\n"), 2);
  EXPECT_EQ(line_of_crash("ERROR no cache\n\r 10%|#\r 20%|##\nKeyError: 'x'\n"), 3);
  EXPECT_EQ(line_of_crash("{\n\"seed\": 1,\n\"log\": true\n}\nKilled\n"), 5);
  const Capture deep = deep_in_a_log("\r 10%|#\r 20%|##\r 30%|###\nKilled");
  EXPECT_EQ(deep.log.job.crash.value_or(QuotedLine{}).line, kAwakeLines + 12);
  EXPECT_EQ(deep.lines, kAwakeLines + 162);
}

TEST(LineNumbers, PassOverAProgressBarInARecordOrOneThatFillsTheFirstBlock) {
  EXPECT_EQ(line_of_crash(R"({"log":"\r 10%|#\r 20%|##\n"})"
                          "\n"
                          R"({"log":"\r 30%|###\rKilled\n"})"),
            2);
  const std::string bar = "\r" + std::string(kMaxLineBytes / 4, '#');
  const Result<Capture> capture = read_capture([&](const auto& sink) -> Result<> {
    for (int i = 0; i < 6; ++i) TRY(sink(bar));
    return sink("\nKilled\n");
  });
  ASSERT_TRUE(capture);
  EXPECT_EQ(capture->log.job.crash.value_or(QuotedLine{}).line, 2);
}

TEST(LineNumbers, CountCarriageReturnsWhereNoLineEndsOtherwise) {
  EXPECT_EQ(line_of_crash("a\rb\rKilled\rc\r"), 3);
  EXPECT_EQ(line_of_crash("\ra\rKilled"), 3);
}

TEST(LongLogs, DoNotReadAPrompt) {
  EXPECT_FALSE(deep_in_a_log("INFO Received request 1: prompt: 'NCCL WARN Segmentation fault, CA 'mlx5_0'")
                   .recognised());
}

TEST(LongLogs, ShowAToolsOutput) {
  EXPECT_EQ(deep_in_a_log("CA 'mlx5_0'\nPort 1:\nState: Active\nLink layer: InfiniBand").inventories.size(),
            1);
  EXPECT_EQ(deep_in_a_log("RDMA_Write BW Test").perftest.size(), 1);
  EXPECT_EQ(deep_in_a_log("0/4 nodes are available: 4 Insufficient rdma/ib.").pods.size(), 1);
  EXPECT_EQ(deep_in_a_log("NVRM: Xid (PCI:0000:19:00): 79, GPU has fallen off the bus.").machines.size(), 1);
}

TEST(LogTime, ReadsEachLoggersStamp) {
  for (const std::string_view line :
       {"2027-03-02T03:04:05.5Z a", "2027-03-02T05:04:05.5+02:00 a", "[2027-03-02 03:04:05,500 TP0] a",
        "2027/03/02 03:04:05.5 a", "ERROR 03-02 03:04:05.5 [a.py:1]", "E0302 03:04:05.500000 1 a.cc:1]",
        "[rank3]:[E302 03:04:05.5 a.cpp:1]", "I20270302 03:04:05.5 1",
        "Mar  2 03:04:05.5 gpu-1 a[1]:", "[1803956645.500000] [a:7 :0] b.c:1 UCX  ERROR"}) {
    EXPECT_EQ(time_in(line), (61 * 86400) + (3 * 3600) + (4 * 60) + 5.5) << line;
  }
  for (const std::string_view line : {"link/ether 02:00:00:11:22:33", "12%| 1902/16384 [1:09:58<6:16:00]",
                                      "gpu-1:10:11 [0] NCCL INFO", "took 03:04:05", "2027-13-02 03:04:05"}) {
    EXPECT_EQ(time_in(line), std::nullopt) << line;
  }
}

}  // namespace
}  // namespace railcheck::parsers
