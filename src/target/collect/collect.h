#pragma once

// Reads a target into a Host. Nothing here judges, and nothing changes the target.

#include <string>

#include "base/process.h"
#include "model/host.h"
#include "model/rdma.h"

namespace railcheck::collect {

// With root "/" this is the live machine; any other root is a tree, and nothing live mixes in. It leaves
// `target`, `nvml`, `verbs` and `details` alone, and on the live machine the GIDs of RoCE ports. It fails
// only if the user named what is not there.
Result<Host> read_host(const std::string& root, const WorkloadChoice& choice);
std::vector<Fact<std::vector<Gid>>> read_roce_gids(const std::vector<GidQuery>& queries);

Details read_details(const std::string& root, const DetailQuery& query);
Cabling read_cabling(const std::string& root, const CablingQuery& query);

// These call into drivers and may hang. The gaps say why a library did not load.
Fact<Nvml> probe_nvml();
VerbsProbe probe_verbs(bool open_devices, const Strings& leave_alone);

// Whether it runs in another container, so that the libraries which load here are not its own.
bool workload_is_elsewhere(const WorkloadChoice& choice);

}  // namespace railcheck::collect
