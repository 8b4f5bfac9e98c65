#pragma once

// What is known of a port that might be a rail, and the choice among such ports.

#include <string>
#include <vector>

#include "analysis/topology/topology.h"

namespace railcheck::analysis {

// What the workload's device lists say of a port. A prefix selects it without naming it.
enum class DeviceListMatch { none, excluded, selected, named };

struct RailCandidate {
  Nic* nic = nullptr;
  std::string model;  // empty if unseen
  std::string card;
  std::string board;
  int functions = 0;  // on its card; 0 if unseen
  bool bonded = false;

  double rate = 0;  // of one physical port; 0 if it has no link or reports none
  bool linked = false;
  bool attached = false;   // RoCE needs an interface in this namespace
  bool addressed = false;  // and an address on it
  bool default_route = false;
  DeviceListMatch listed = DeviceListMatch::none;

  Strings near_gpus;  // the machine's GPUs that share a PCIe switch with it
  bool near_own_gpu = false;
};

struct Surroundings {
  size_t machine_gpus = 0;
  size_t own_gpus = 0;
  bool confined = false;
  size_t expected_rails = 0;  // by the policy
};

// Gives each candidate's NIC its role and the reason.
void choose_rails(const std::vector<RailCandidate>& candidates, const Surroundings& surroundings);

}  // namespace railcheck::analysis
