"""Errors lead with their cause."""

import pytest
from helpers import judged, record_of
from hypothesis import given
from hypothesis import strategies as st

from compare.parsers.error_text import cause_of
from compare.records.samples import Failure
from compare.report.formats import json_report, terminal

pytestmark = pytest.mark.pure

ORT = "[ONNXRuntimeError] : 1 : FAIL : "
SIGNATURE = (
    "/src/core/graph/graph.cc:4321 std::function<void(int)> onnxruntime::{anonymous}::Fold("
    "const std::vector<T, std::allocator<T> >&, bool (*)(int)) const [with T = long int; U = a<b>]"
)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (
            f"{ORT}Exception during initialization: {SIGNATURE} it->second.size() > 0 was false. "
            "No value for 'w'.\n",
            "No value for 'w'.",
        ),
        (f"{ORT}{SIGNATURE} n < 4 was false. \n", "n < 4 was false."),
        (
            f"{ORT}Load model from /m/a b.onnx failed:/src/model.cc:18 onnxruntime::Model::Model("
            "onnx::ModelProto&&, int) Unsupported model IR version: 13",
            "Unsupported model IR version: 13",
        ),
        (
            f"{ORT}Non-zero status code returned while running MatMul node. Name:'/a/b' "
            "Status Message: matmul_helper.h:59 Compute MatMul dimension mismatch (3)",
            "MatMul dimension mismatch (3) (in the MatMul node '/a/b')",
        ),
        (
            "/a.cc:7 onnxruntime::Run(int)::<lambda(Node&)> mutable Bad shape. It was false. Sorry",
            "Bad shape. It was false. Sorry",
        ),
        (r"D:\a\core\slice.cc:12 onnxruntime::Slice::Init ok was false. No axes", "No axes"),
        (
            "Exception from src/inference/src/cpp/core.cpp:109:\nCheck 'a == b' failed at "
            "src/core/src/op/util.cpp:26:\nWhile validating node 'opset1::Add x (p[0]:f32[2]) -> "
            "(f32[?])' with friendly_name 'sum':\nArgument shapes are inconsistent.\n",
            "Argument shapes are inconsistent. (in the node 'sum')",
        ),
        (
            "Exception from src/core.cpp:109:\nCheck 'ptr' failed at src/node.cpp:26\n",
            "Check 'ptr' failed at src/node.cpp:26",
        ),
        (
            "killed by SIGABRT: terminate called after throwing an instance of 'ort::Exception'\n"
            f"  what():  {SIGNATURE} Out of range",
            "killed by SIGABRT: Out of range",
        ),
        ("a.cpp:12 is where it broke", "a.cpp:12 is where it broke"),
        (ORT, ORT.strip()),
    ],
)
def test_the_cause_comes_first(message, cause):
    assert cause_of(message) == cause


@given(
    st.lists(
        st.sampled_from([ORT, SIGNATURE, "a.cc:1 ", "(", ">", " was false. ", "x "]), min_size=1
    )
)
def test_no_message_is_lost_altogether(parts):
    assert cause_of("".join(parts))


def test_reports_show_the_cause_and_json_keeps_the_whole():
    message = f"{ORT}{SIGNATURE} ok was false. The real cause"
    comparison = judged(record_of("m", count=0, failures=[Failure("target", "load", message)]))
    assert "failed at load: The real cause" in terminal.render(comparison, "run", colour=False)
    error = json_report.to_dict(comparison)["models"][0]["error"]
    assert (error["message"], error["cause"]) == (message, "The real cause")
