#pragma once

// Judges what happened when several nodes sent to one port at once.

#include <vector>

#include "analysis/grading/judge.h"

namespace railcheck::analysis {

inline constexpr FindingId kTestIncast{
    "test.incast", "A congested switch port drops nothing",
    "Expert dispatch and KV transfers send from many nodes to one. Pairs never fill a switch's queue, so "
    "only this shows whether PFC and ECN work."};

// Mildest first.
enum class IncastFault { none, unfair, slow, drops, dead };

struct Incast {
  size_t receiver = 0;
  size_t senders = 0;
  ExpectedRate expected;  // for all of them together
  double gbps = 0;
  double slowest_gbps = 0;
  uint64_t packets = 0;
  uint64_t losses = 0;
  bool paused = false;
  bool marked = false;
  std::vector<CounterChange> counters;

  IncastFault fault = IncastFault::none;
  Status status = Status::pass;
  std::string why_unproved;  // set if it has no fault, and yet earns no pass
};

// How often a flow had to send again. A software device also times out when its CPU is busy.
uint64_t losses_of(const Layout& layout, const Trial& trial);

// `flows` share their receiver, and are graded. `alone` is what that port received from one sender.
Incast judge_incast(const Layout& layout, const std::vector<const Trial*>& flows, const Sample& alone,
                    const Policy& policy);

// A finding and a suspect for each fault, or else one that says what kept the fabric from dropping.
void report_incasts(const Layout& layout, const std::vector<Incast>& incasts, Report& report);

}  // namespace railcheck::analysis
