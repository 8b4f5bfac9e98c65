#pragma once

// Compares machines of the same model, and reports those that are worse off or that differ. A machine counts
// once, however many pods show it, and rails are matched by position. The time is linear in the number of
// targets.

#include <functional>

#include "analysis/checks/rails.h"

namespace railcheck::analysis::checks {

// One target's value of the fact that is compared.
struct PeerValue {
  const CheckContext* context = nullptr;
  const Nic* nic = nullptr;  // null for a fact of the whole target
  std::string text;
  double rank = 0;  // greater is better; values of one rank are as good as each other
  Reproduction evidence;
};

// The machines that a value is held against.
struct Peers {
  const PeerValue* example = nullptr;  // with their commonest value
  size_t machines = 0;
  size_t all_machines = 0;

  bool are_most() const { return machines * 2 > all_machines; }
  bool are_few() const { return is_small_minority(machines, all_machines); }
};

// Gives a difference its status, consequence and fix, or returns nothing if it costs nothing.
using PeerRule = std::function<std::optional<Finding>(const PeerValue&, const Peers&)>;

// Machines are alike if they have the same GPUs, or without GPUs the same rails. What their maker chose, such
// as the number and rate of the NICs, compares only within one product.
enum class Alike { by_devices, by_product };

class PeerComparison {
 public:
  explicit PeerComparison(const std::vector<CheckContext>& contexts, Alike alike = Alike::by_devices);

  // Only values with the same `among` are compared.
  void add(const std::string& among, PeerValue value);
  // Holds each value against those of a greater rank, however few they are. Against few, it only warns.
  Findings worse_side(const PeerRule& rule) const;
  // For a fact with no better side. Reports those outside the majority, or all if there is none.
  Findings split(const PeerRule& rule) const;
  // Adds the pass, if two machines were compared and nothing was found.
  Findings or_agreed(Findings found, std::string summary) const;

 private:
  std::map<const CheckContext*, std::string> kinds_;
  NameMap<std::vector<PeerValue>> groups_;
};

// Whether a machine has no GPU on its bus, but looks built for some.
bool may_have_lost_its_gpus(const CheckContext& context);

// Equal for the pods that serve one model, and for all targets that are not pods.
std::string model_served(const Target& target);
// The same for the pods of one job. Prefill and decode are separate jobs, as is each LeaderWorkerSet group.
std::string job_served(const Target& target);

}  // namespace railcheck::analysis::checks
