#include "parsers/machine_pastes.h"

#include "parsers/capture.h"

namespace railcheck::parsers {
namespace {

constexpr size_t kMostPastedMachines = 1024;
constexpr std::string_view kBugReportHost = "uname: Linux ";
constexpr std::string_view kBugReportEnd = "End of NVIDIA bug report";

bool opens_machine_paste(std::string_view line) {
  return SmiQueryParser::starts_at(line) || LspciParser::starts_at(line) || split_kernel_line(line).marked;
}

}  // namespace

MachineReader::Source* MachineReader::source_for(std::string_view label) {
  if (const auto known = sources_.find(label); known != sources_.end()) return &known->second;
  overflowed_ = overflowed_ || sources_.size() == kMostPastedMachines;
  return overflowed_ ? nullptr : &sources_[std::string(label)];
}

std::string_view MachineReader::cues() const {
  static const std::string kCues = join(
      {kernel_log_phrases().expression(), std::string(kBugReportHost), std::string(kBugReportEnd),
       std::string(kPcieBandwidthPhrase),
       // The journal, and the ways in which dmesg writes a time.
       R"( kernel: |\[ *\d{1,8}\.\d{6}\]|:\d\d \d{4}\] |:\d\d,\d{6}[+-]|\d,-[;,])",
       R"(NVSMI LOG|GPU [0-9A-F]{8}:|determine the device handle|ECC Errors|Remapped Rows|Clocks \w+ Reasons)",
       R"( (controller|bridge|accelerators)( \[....\])?: |Control: I/O|LnkSta:)"},
      "|");
  return kCues;
}

bool MachineReader::feed(std::string_view line, std::string_view sender) {
  // A line's own first word can look like a host's label, as "NVRM:" and "kernel:" do.
  const LabelledLine labelled = sender.empty() ? split_label(line) : LabelledLine{};
  if (!labelled.label.empty() && labelled.label != "kernel" && labelled.label != "kern" &&
      (sources_.contains(labelled.label) || opens_machine_paste(labelled.text))) {
    sender = labelled.label;
    line = labelled.text;
  }
  if (line.starts_with(kBugReportHost)) report_host_ = word_after(line, kBugReportHost);
  if (line.starts_with(kBugReportEnd)) report_host_.clear();
  if (sender.empty()) sender = report_host_;
  if (const KernelLine logged = split_kernel_line(line);
      logged.marked || kernel_log_phrases().any_in(logged.message) || contains(line, kPcieBandwidthPhrase))
    return feed_kernel_line(logged, sender);
  last_log_ = nullptr;
  const Tool opened = SmiQueryParser::starts_at(line) ? Tool::nvidia_smi
                      : LspciParser::starts_at(line)  ? Tool::lspci
                                                      : Tool::none;
  Source* source = opened != Tool::none || sources_.contains(sender) ? source_for(sender) : nullptr;
  if (source == nullptr) return false;
  source->labelled = true;
  if (opened != Tool::none) source->tool = opened;
  if (source->tool == Tool::nvidia_smi) source->gpus.feed(line);
  if (source->tool == Tool::lspci) source->pci.feed(line);
  return false;
}

bool MachineReader::feed_kernel_line(const KernelLine& line, std::string_view sender) {
  // The journal puts nothing before the further lines of a message.
  if (line.marked || !line.host.empty() || last_log_ == nullptr || sender != last_sender_) {
    Source* source = source_for(sender.empty() ? line.host : sender);
    if (source == nullptr) return false;
    source->labelled = source->labelled || !sender.empty();
    last_log_ = line.host.empty() ? &source->dmesg : &source->journal;
    last_sender_ = sender;
  }
  last_log_->bandwidths.add(line.message);
  return last_log_->events.add(line);
}

void MachineReader::add_machine(Capture& capture, std::string_view label, const Source& source,
                                const Log& journal, bool mostly_kernel_log) {
  PastedMachine& machine = capture.machines.emplace_back();
  machine.label = excerpt(label);
  machine.pci = source.pci.devices();
  if (!machine.pci.empty()) machine.pci_functions = source.pci.functions();
  machine.acs_on = source.pci.functions_with_acs(true);
  machine.acs_off = source.pci.functions_with_acs(false);
  for (const Log* each : {&source.dmesg, &journal}) {
    const KernelLog& log = each->events.log();
    if (!log.events.empty() || (mostly_kernel_log && log.lines > 0) || each->bandwidths.any_limited())
      (machine.kernel_log ? machine.journal : machine.kernel_log).emplace(log).pasted = true;
  }
  // dmesg is of the present boot.
  machine.pcie_bandwidths =
      (source.dmesg.bandwidths.cards().empty() ? journal : source.dmesg).bandwidths.cards();
  if (!source.gpus.nvml().gpus.empty()) machine.nvml = source.gpus.nvml();
  machine.attached_gpus = source.gpus.attached();
  machine.nvml_cut_off = source.gpus.cut_off();
  if (!machine.kernel_log && !machine.nvml && machine.pci.empty()) capture.machines.pop_back();
}

void MachineReader::finish(Capture& capture, const std::string& /*label*/) {
  uint64_t kernel_lines = 0;
  for (const auto& [label, source] : sources_)
    kernel_lines += source.dmesg.events.log().lines + source.journal.events.log().lines;
  // Other programs write such times too, so a few lines without an event do not make a kernel log.
  const bool mostly_kernel_log = kernel_lines * 2 > capture.lines;
  // What names no host is of the same machine as the journal, if that is of only one.
  if (sources_.size() == 2 && sources_.begin()->first.empty() && !sources_.rbegin()->second.labelled) {
    const auto& [host, named] = *sources_.rbegin();
    return add_machine(capture, host, sources_.begin()->second, named.journal, mostly_kernel_log);
  }
  for (const auto& [label, source] : sources_)
    add_machine(capture, label, source, source.journal, mostly_kernel_log);
  if (overflowed_ && !capture.machines.empty())
    add_unique(capture.left_out, fmt::format("only the first {} machines were read", kMostPastedMachines));
}

}  // namespace railcheck::parsers
