#include "model/measurement.h"

#include "base/text.h"

namespace railcheck {
namespace {

std::string_view suffix_of(Metric metric) {
  return metric == Metric::bandwidth ? "bw" : metric == Metric::latency ? "lat" : "reach";
}

}  // namespace

TestName TestName::parse(std::string_view text) {
  const size_t dot = std::min(text.find('.'), text.size());
  const std::string tool(text.substr(0, dot));
  const std::string_view rest = text.substr(std::min(dot + 1, text.size()));
  const size_t dash = rest.rfind('-');
  for (const Metric metric : {Metric::bandwidth, Metric::latency, Metric::reach}) {
    if (rest.substr(dash + 1) == suffix_of(metric))
      return {tool, std::string(rest.substr(0, dash == std::string_view::npos ? 0 : dash)), metric};
  }
  return {tool, std::string(rest)};
}

std::string TestName::text() const {
  std::string rest = operation;
  if (metric) rest += fmt::format("{}{}", rest.empty() ? "" : "-", suffix_of(*metric));
  return rest.empty() ? tool : tool + "." + rest;
}

std::string purpose_text(Purpose purpose) { return replace_all(name_of(purpose), "_", "-"); }

}  // namespace railcheck
