#include <gtest/gtest.h>

#include "base/text.h"
#include "target/engines/fault.h"
#include "target/engines/tcp_engine.h"

namespace railcheck::engines {
namespace {

Result<Figures> over_loopback(const TcpFlow& flow, uint64_t senders_token = 0) {
  TcpEngine receiver;
  TcpEngine sender;
  const int port = TRY(receiver.listen({"127.0.0.1"}, flow));
  TcpFlow senders = flow;
  senders.token = senders_token;
  TRY(sender.connect({"127.0.0.2"}, senders, "127.0.0.1", port));
  return sender.run();
}

TEST(Tcp, MeasuresBandwidthOnSeveralStreams) {
  const Result<Figures> figures = over_loopback({.bytes = kMiB, .streams = 3, .seconds = 0.05});
  ASSERT_TRUE(figures) << figures.error().message;
  EXPECT_GT(figures->gbps, 0);
}

TEST(Tcp, MeasuresTheRoundTrip) {
  const Result<Figures> figures = over_loopback({.metric = Metric::latency, .bytes = 8});
  ASSERT_TRUE(figures) << figures.error().message;
  EXPECT_GT(figures->usec, 0);
  EXPECT_GE(figures->p99_usec, figures->usec);
}

TEST(Tcp, CarriesAMessageLargerThanItsBuffersAndReportsTheSizeUsed) {
  const Result<Figures> figures = over_loopback({.metric = Metric::reach, .bytes = kGiB});
  ASSERT_TRUE(figures) << figures.error().message;
  EXPECT_EQ(figures->bytes, 16 * kMiB);
}

TEST(Tcp, AnswersOnlyItsOwnSender) {
  const Result<Figures> figures = over_loopback({.metric = Metric::reach, .bytes = 8}, 99);
  ASSERT_FALSE(figures);
  EXPECT_EQ(fault_of(figures.error()).error, FlowError::dead);
}

TEST(Tcp, ListensOnOneAddressOnly) {
  const TcpFlow flow{.bytes = 8};
  TcpEngine receiver;
  const Result<int> port = receiver.listen({"127.0.0.1"}, flow);
  ASSERT_TRUE(port);
  const FlowFault fault = fault_of(TcpEngine().connect({"127.0.0.1"}, flow, "127.0.0.2", *port).error());
  EXPECT_EQ(fault.error, FlowError::dead);
  EXPECT_TRUE(contains(fault.message, "refused")) << fault.message;
}

TEST(Tcp, NeedsAnAddress) {
  for (const char* address : {"", "0.0.0.0"}) {
    EXPECT_EQ(fault_of(TcpEngine().listen({address}, {.bytes = 8}).error()).error, FlowError::unavailable);
  }
}

}  // namespace
}  // namespace railcheck::engines
