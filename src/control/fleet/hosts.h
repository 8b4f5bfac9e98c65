#pragma once

// Targets that are named rather than discovered: ssh hosts, Slurm nodes and trees.

#include <string_view>
#include <vector>

#include "base/result.h"
#include "model/target.h"

namespace railcheck::fleet {

// "gpu[01-16],admin@login,node7:192.0.2.7"; after the colon is the address at which peers reach the host.
Result<std::vector<Target>> parse_host_list(std::string_view list);
// One list a line. Comments, and what follows the name in an MPI host file ("slots=8"), are passed over. Of a
// table with a heading, such as sinfo prints or a CSV file holds, only the column of hosts is read.
Result<std::vector<Target>> parse_hostfile(std::string_view text);

Result<std::vector<Target>> slurm_nodes(std::string_view node_list);
Result<Target> tree_target(const std::string& folder);
Target local_target();

}  // namespace railcheck::fleet
