#pragma once

// What a PCI identity says about a device.

#include <string>
#include <vector>

#include "model/host.h"

namespace railcheck::analysis {

// "ConnectX-7", "H100 SXM"; for a part that is not listed, its ids: "15b3:1234". Empty if they were not seen.
std::string model_name(const PciDevice& device);
// Also from the driver's hca_type, where PCI was not seen. A VF is named after its PF.
std::string model_name(const Host& host, const RdmaDevice& device);

bool is_nvswitch(const PciDevice& device);
bool is_virtual_function(const PciDevice& device);

// Every GPU of the machine that PCI shows, whoever it was given to.
std::vector<const PciDevice*> pci_gpus(const Host& host);
// How many physical functions the card has; 0 if PCI does not show them.
int functions_on_card(const Host& host, const PciDevice& device);

// Why an RDMA device only manages a switch or a port's planes; empty for one that carries data.
std::string management_reason(const Host& host, const RdmaDevice& device);

}  // namespace railcheck::analysis
