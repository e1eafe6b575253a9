from helpers import dense_model


def test_two_models_that_agree_get_no_word_on_the_installation_or_on_saved_outputs(cli):
    sides = ["--ref", dense_model("a.onnx"), "--target", dense_model("b.onnx")]
    code, brief, _ = cli(*sides, "--gate", "outputs", "-o", "out")
    whole = " ".join(cli("report", "out", "-v")[1].split())
    assert (code, "outputs/" in brief, "outputs/" in whole) == (0, False, True)
    assert "same installation" not in whole
