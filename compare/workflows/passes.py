"""The passes that explain a result, in the order that they run.

A job carries them by name, so that `measure/` need not import the features that provide them.
"""

EVIDENCE_PASSES = (
    "compare.measure.passes.files:PASS",
    "compare.diagnose.culprit_pass:PASS",
    "compare.measure.passes.call_cost:CALL",
    "compare.measure.passes.profile:PASS",
    "compare.applications.parts_pass:PASS",
    "compare.applications.nodes_pass:PASS",
    "compare.measure.passes.node_count:SHOWN",
    "compare.measure.passes.call_cost:PROFILER",
    "compare.measure.passes.debug:ONEDNN",
    "compare.measure.passes.debug:CPUDBG",
    "compare.native.sampling_pass:PASS",
    "compare.measure.passes.trace:PASS",
    "compare.measure.passes.code:PASS",
)
