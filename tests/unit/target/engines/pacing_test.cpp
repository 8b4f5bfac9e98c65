#include "target/engines/pacing.h"

#include <gtest/gtest.h>

#include <deque>

#include "base/units.h"

namespace railcheck::engines {
namespace {

struct Paced {
  double gbps = 0;
  double seconds = 0;
  double longest_wait = 0;  // of a chain, from its posting to its completion
  uint64_t message_bytes = 0;
  uint64_t completions = 0;
  uint64_t messages = 0;
};

// The engine's loop, over a link that serves one chain at a time and acknowledges it `round_trip` later.
// The first is posted `held_up` after the clock has started.
Paced run_link(double gbps, const RdmaFlow& flow, const Timing& timing, double round_trip = 1e-5,
               double held_up = 0) {
  struct Chain {
    size_t lane;
    int messages;
    uint64_t bytes;
    double posted;
    double done;
  };
  const auto lanes = static_cast<size_t>(flow.queue_pairs);
  Pacer pacer(flow, timing, 4096, flow.bytes);
  RateMeter meter(lanes, timing, flow.seconds);
  std::deque<Chain> queue;
  std::vector<int> messages(lanes);
  std::vector<uint64_t> bytes(lanes);
  Paced paced{.seconds = held_up};
  for (double link_free = 0; !meter.done(); queue.pop_front()) {
    for (size_t lane = 0; lane < lanes; ++lane) {
      while (const int chain = pacer.next_chain(messages[lane], bytes[lane])) {
        const uint64_t size = chain * pacer.message_bytes();
        link_free = std::max(link_free, paced.seconds) + (static_cast<double>(size) * 8 / 1e9 / gbps);
        queue.push_back({lane, chain, size, paced.seconds, link_free + round_trip});
        messages[lane] += chain;
        bytes[lane] += size;
        EXPECT_LE(messages[lane], flow.depth);
      }
    }
    const Chain& chain = queue.front();
    paced.seconds = chain.done;
    paced.longest_wait = std::max(paced.longest_wait, chain.done - chain.posted);
    paced.completions += 1;
    paced.messages += chain.messages;
    messages[chain.lane] -= chain.messages;
    bytes[chain.lane] -= chain.bytes;
    if (pacer.warm()) meter.add(chain.lane, chain.bytes, chain.done);
    pacer.completed(chain.bytes, chain.done);
  }
  paced.gbps = meter.gbps().value_or(0);
  paced.message_bytes = pacer.message_bytes();
  return paced;
}

TEST(Pacer, MeasuresEveryRateFrom5MbTo800GbWithoutADeepQueue) {
  for (const double gbps : {0.005, 0.01, 0.16, 1.0, 25.0, 400.0, 800.0}) {
    for (const int lanes : {1, 4, 16}) {
      SCOPED_TRACE(testing::Message() << gbps << " Gb/s on " << lanes << " lanes");
      const Paced paced = run_link(gbps, {.bytes = kMiB, .queue_pairs = lanes}, kHardwareTiming);
      EXPECT_NEAR(paced.gbps / gbps, 1, lanes == 16 ? 0.02 : 0.01);
      EXPECT_LT(paced.longest_wait, 0.25);  // within the ACK time-out
      EXPECT_LT(paced.seconds, gbps >= 1 ? 0.5 : 1.6);
    }
  }
}

TEST(Pacer, FillsALinkWithALongRoundTrip) {
  EXPECT_NEAR(run_link(100, {.bytes = kMiB, .queue_pairs = 4}, kHardwareTiming, 0.002).gbps, 100, 1);
}

TEST(Pacer, ShrinksMessagesOnlyOnASlowLink) {
  EXPECT_EQ(run_link(400, {.bytes = kMiB, .queue_pairs = 4}, kHardwareTiming).message_bytes, kMiB);
  EXPECT_EQ(run_link(0.01, {.bytes = kMiB}, kSoftwareTiming).message_bytes, 32 * kKiB);
}

TEST(Pacer, DoesNotTakeAThrottledStartForASlowLink) {
  const Paced paced = run_link(400, {.bytes = kMiB, .queue_pairs = 4}, kHardwareTiming, 1e-5, 0.1);
  EXPECT_EQ(paced.message_bytes, kMiB);
  EXPECT_NEAR(paced.gbps, 400, 4);
}

TEST(Pacer, KeepsAChosenSizeUnlessOneMessageWouldOutlastThePatience) {
  const Paced large = run_link(400, {.bytes = kGiB, .keep_size = true, .queue_pairs = 4}, kHardwareTiming);
  EXPECT_EQ(large.message_bytes, kGiB);
  EXPECT_NEAR(large.gbps, 400, 4);
  EXPECT_EQ(run_link(0.01, {.bytes = 100'000, .keep_size = true}, kSoftwareTiming).message_bytes, 100'000U);

  const Paced slow = run_link(0.01, {.bytes = kGiB, .keep_size = true}, kSoftwareTiming);
  EXPECT_EQ(slow.message_bytes, 512 * kKiB);
  EXPECT_LT(slow.longest_wait, kSoftwareTiming.patience);
}

TEST(Pacer, ChainsSmallMessagesAndKeepsToTheDepth) {
  const Paced chained = run_link(0.1, {.bytes = 64}, kHardwareTiming);
  EXPECT_EQ(chained.messages, chained.completions * Pacer::kLongestChain);
  const Paced single = run_link(1, {.bytes = 64 * kKiB, .depth = 1}, kHardwareTiming);
  EXPECT_EQ(single.messages, single.completions);
}

// Feeds a meter 1 MB at each time that `next` gives, until it is done; returns how long that took.
template <typename Next>
double feed(RateMeter& meter, const Next& next) {
  double now = 0;
  for (int i = 0; !meter.done(); ++i) meter.add(0, 1'000'000, now = next(i));
  return now;
}

TEST(RateMeter, EndsEarlyOnlyWhenSteady) {
  RateMeter steady(1, kHardwareTiming, std::nullopt);
  EXPECT_LT(feed(steady, [](int i) { return i * 0.001; }), 0.25);
  EXPECT_NEAR(*steady.gbps(), 8, 1e-6);

  RateMeter slowing(1, kHardwareTiming, std::nullopt);
  EXPECT_GE(feed(slowing, [](int i) { return i * i * 1e-5; }), kHardwareTiming.longest);
}

TEST(RateMeter, RunsForAGivenTimeEvenIfSteady) {
  RateMeter meter(1, kHardwareTiming, 3);
  EXPECT_NEAR(feed(meter, [](int i) { return i * 0.001; }), 3, 0.002);
}

TEST(RateMeter, ForgivesLateTimeStampsButCountsStalls) {
  RateMeter late(1, kSoftwareTiming, std::nullopt);
  feed(late, [](int i) { return (i * 0.02) + (i % 3 == 0 ? 0.015 : 0); });
  EXPECT_NEAR(*late.gbps(), 0.4, 0.004);

  RateMeter stalling(1, kSoftwareTiming, std::nullopt);
  feed(stalling, [](int i) {
    const int stalls = i / 10;
    return (i * 0.01) + (stalls * 0.1);
  });
  EXPECT_NEAR(*stalling.gbps(), 0.4, 0.04);
}

TEST(IntervalMeter, ShowsADipOfThePathButNotOfABusySender) {
  for (const bool sender_was_busy : {false, true}) {
    IntervalMeter meter(0.2);
    double now = 0;
    for (int i = 0; i < 300; ++i) {
      const bool dip = i >= 100 && i < 200;
      meter.add(1'250'000, now += dip ? 0.02 : 0.01, dip && sender_was_busy);
    }
    EXPECT_NEAR(*meter.worst_gbps(), sender_was_busy ? 1 : 0.5, 0.01);
    EXPECT_NEAR(meter.gbps_despite_sender(), sender_was_busy ? 1 : 0, 0.01);
  }
}

TEST(RateMeter, HasNoFigureWhileALaneIsSilent) {
  RateMeter meter(2, kHardwareTiming, std::nullopt);
  for (int i = 0; i < 1000; ++i) meter.add(0, 1000, i * 0.01);
  EXPECT_FALSE(meter.gbps());
  EXPECT_FALSE(meter.done());
}

TEST(LatencyMeter, GivesTheMedianAndTheTailWithoutTheWarmUp) {
  LatencyMeter meter(std::nullopt);
  for (int i = 0; !meter.done(); ++i) {
    const double usual = i % 50 == 0 ? 40e-6 : 4e-6;
    meter.add(i < 100 ? 200e-6 : usual, 0.5);
  }
  const Figures figures = meter.figures(8);
  EXPECT_NEAR(*figures.usec, 2, 1e-9);
  EXPECT_NEAR(*figures.p99_usec, 20, 1e-9);
}

TEST(LatencyMeter, TakesTenSamplesOfASlowPath) {
  LatencyMeter meter(std::nullopt);
  int samples = 0;
  for (; !meter.done(); ++samples) meter.add(0.5);
  EXPECT_EQ(samples, 10);
}

}  // namespace
}  // namespace railcheck::engines
