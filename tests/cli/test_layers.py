"""The lint step that keeps includes pointing down the layers."""

import sys

import pytest

from harness import ROOT, run

TABLE = """
railcheck_layer(base)
railcheck_layer(model USES base)
railcheck_layer(target/collect USES model)
railcheck_layer(target/agent USES collect)
railcheck_layer(analysis/checks USES model)
railcheck_layer(cli USES agent)
"""


def lint(tree, file, text, table=TABLE):
    src = tree({"CMakeLists.txt": table, file: text})
    return run(sys.executable, ROOT / "scripts/dev/layers.py", src, src / file)


def test_a_layer_includes_itself_and_all_below(tree):
    text = '#include <sys/stat.h>\n#include "analysis/checks/a.h"\n#include "base/text.h"\n'
    assert lint(tree, "analysis/checks/pcie/a.cpp", text).expect(0).stdout == ""


@pytest.mark.parametrize("file, include, message", [
    ("base/a.h", '"model/host.h"', "a.h:2: base may not include model/host.h"),
    ("analysis/checks/pcie/a.cpp", '"target/collect/pci.h"',
     "a.cpp:2: analysis/checks may not include target/collect/pci.h"),
    ("analysis/checks/a.cpp", "<target/collect/pci.h>",
     "analysis/checks may not include target/collect/pci.h"),
    ("analysis/checks/a.cpp", '"model/../target/collect/pci.h"', "by its path from src/"),
    ("target/collect/a.cpp", '"target/agent/agent.h"',
     "target/collect may not include target/agent/agent.h"),
    ("cli/commands.cpp", '"target/collect/pci.h"', "only cli/run.cpp may include target/collect/pci.h"),
    ("target/a.cpp", "<string>", "target/ is not a layer"),
    ("extra/a.cpp", "<string>", "extra/ is not a layer"),
])
def test_a_wrong_way_include_is_named(tree, file, include, message):
    assert message in lint(tree, file, f"// a\n#include {include}\n").expect(1).stdout


def test_the_file_that_starts_the_agent_includes_it(tree):
    assert lint(tree, "cli/run.cpp", '#include "target/agent/agent.h"\n').expect(0).stdout == ""


def test_a_cycle_in_the_table_is_rejected(tree):
    table = "railcheck_layer(base USES model)\nrailcheck_layer(model USES base)\n"
    assert "base uses model" in lint(tree, "base/a.h", "", table).expect(1).stderr
