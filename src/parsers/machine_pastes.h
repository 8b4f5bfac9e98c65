#pragma once

// Pasted text that holds a machine's own facts: the kernel's log, `nvidia-smi -q` and `lspci -vv`.

#include "parsers/kernel_log.h"
#include "parsers/lspci.h"
#include "parsers/nvidia_smi_query.h"
#include "parsers/pcie_bandwidth.h"
#include "parsers/reader.h"

namespace railcheck::parsers {

struct PastedMachine {
  std::string label;  // the host that pdsh, the journal or a bug report names
  std::optional<KernelLog> kernel_log;
  std::optional<KernelLog> journal;  // where the text has it beside dmesg, whose clock is another
  std::vector<PcieBandwidth> pcie_bandwidths;
  std::optional<Nvml> nvml;
  int attached_gpus = 0;
  bool nvml_cut_off = false;
  uint64_t pci_functions = 0;
  uint64_t acs_on = 0;  // of those functions
  uint64_t acs_off = 0;
  std::vector<PciDevice> pci;
  RAILCHECK_FIELDS(label, kernel_log, journal, pcie_bandwidths, nvml, attached_gpus, nvml_cut_off,
                   pci_functions, acs_on, acs_off, pci)
};

class MachineReader : public Reader {
 public:
  std::string_view cues() const override;
  bool feed(std::string_view line, std::string_view sender) override;
  bool empty() const override { return sources_.empty(); }
  void finish(Capture& capture, const std::string& label) override;

 private:
  enum class Tool { none, nvidia_smi, lspci };
  struct Log {
    KernelLogBuilder events;
    PcieBandwidthLog bandwidths;
  };
  struct Source {
    Log dmesg;
    Log journal;
    SmiQueryParser gpus;
    LspciParser pci;
    Tool tool = Tool::none;  // whose output began last
    bool labelled = false;   // by more than its journal
  };

  Source* source_for(std::string_view label);
  bool feed_kernel_line(const KernelLine& line, std::string_view sender);
  static void add_machine(Capture& capture, std::string_view label, const Source& source, const Log& journal,
                          bool mostly_kernel_log);

  NameMap<Source> sources_;
  std::string report_host_;  // inside an nvidia-bug-report
  Log* last_log_ = nullptr;  // of the line before, if that was the kernel's
  std::string last_sender_;
  bool overflowed_ = false;
};

}  // namespace railcheck::parsers
