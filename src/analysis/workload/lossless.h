#pragma once

// The class on which a RoCE port's traffic should travel.

#include <optional>
#include <string>

#include "analysis/workload/prediction.h"

namespace railcheck::analysis {

struct WantedClass {
  std::optional<int> tos;
  std::optional<int> service_level;  // where the port trusts PCP
  std::string basis;
  bool guessed = false;  // the port's settings are hidden, and another library's class stands in for them
};

// From the policy, the host's override or the port's PFC settings. Empty where nothing calls for a class.
std::optional<WantedClass> wanted_class(const Prediction& prediction, const Nic& nic);

// Whether a library's traffic on this port lands somewhere else. Any priority with PFC will do, unless the
// policy names a class.
bool misses_class(const Prediction& prediction, const LibraryPlan& plan, const PortPlan& port);

// Whether the host's override puts a port on another DSCP than the library's variable asks for.
bool is_overruled(const LibraryPlan& plan, const PortPlan& port);

// The busy rails that miss it, those that want the commonest class first. None if most rails do not: the
// others are then set up wrongly, which is no fault of the library's.
std::vector<const PortPlan*> ports_off_class(const Prediction& prediction, const LibraryPlan& plan);
// Whether no variable can mend that, since the host's override decides.
bool is_held_off_class(const Prediction& prediction, const PortPlan& port);

// The variables that put a library on a class.
std::vector<Setting> class_settings(const LibraryPlan& plan, const WantedClass& wanted);

}  // namespace railcheck::analysis
