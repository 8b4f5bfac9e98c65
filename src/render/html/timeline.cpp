// A soak, port by port and flow by flow.

#include "base/quote.h"
#include "base/text.h"
#include "base/units.h"
#include "render/figure.h"
#include "render/html/sections.h"

namespace railcheck::render {

std::string timeline_section(const Report& report) {
  constexpr size_t kMostPorts = 128;
  if (report.soak.empty()) return "";
  std::string html =
      R"(<h2>Soak</h2><p class="legend">The worst interval of each flow, from left to right; ✕ marks a stall, and • lost )"
      R"(packets.</p><div class="panels"><div><table class="timeline"><tr><th><th>Stalls<th>Loss<th>Worst)";
  for (const PortSoak* port : worst_soaked(report, kMostPorts)) {
    html += fmt::format(R"(<tr><th scope="row">{} {}<td>{}<td>{}<td>{})", escape_markup(port->target),
                        escape_markup(port->device), port->stalls, loss_text(*port),
                        format_gbps(port->worst_gbps));
    for (const SoakPoint& point : port->timeline) {
      const double share = port->expected_gbps > 0 ? point.worst_gbps / *port->expected_gbps : 1;
      html += fmt::format(R"(<td class="h{}" title="at {:.0f} s: {}, {} lost">{})",
                          shade_of(point.stalled ? 0 : share), point.seconds, format_gbps(point.worst_gbps),
                          count_of(point.lost_packets, "packet"),
                          point.stalled            ? "✕"
                          : point.lost_packets > 0 ? "•"
                                                   : "");
    }
    html += "\n";
  }
  return html + "</table></div></div>\n";
}

}  // namespace railcheck::render
