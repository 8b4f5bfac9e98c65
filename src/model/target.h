#pragma once

#include <string>

#include "base/containers.h"
#include "model/marks.h"

namespace railcheck {

RAILCHECK_ENUM(TargetKind, local, root, ssh, pod, slurm);

// Something that can be inspected, as the controller knows it. Several targets can share one machine.
struct Target {
  std::string name;  // unique within a run
  TargetKind kind = TargetKind::local;
  std::string node;     // a pod's node, or the machine's own host name
  std::string address;  // the ssh destination, the Slurm node, the pod's name, or a tree's folder
  std::string ip;       // where peers reach it: the pod's address, or the one given with an ssh host

  std::string kube_namespace;
  std::string container;
  std::string node_ip;
  std::string role;                  // prefill or decode, from llm-d.ai/role
  std::string model;                 // from llm-d.ai/model
  std::string job;                   // its LeaderWorkerSet and group: "decode/0"
  NameMap<std::string> node_labels;  // only those that describe the topology
  bool host_network = false;

  RAILCHECK_FIELDS(name | name_of_a("host"), kind, node | name_of_a("node"), address | kAddress,
                   ip | kAddress, kube_namespace | name_of_a("namespace"), container | name_of_a("container"),
                   node_ip | kAddress, role | kPlain, model | name_of_a("model"), job | name_of_a("job"),
                   node_labels | name_of_a("group"), host_network)
};

}  // namespace railcheck
