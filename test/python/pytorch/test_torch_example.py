from harness.process import ROOT


def test_the_example_trains_and_resumes(gateway, bucket, run_python):
    source = (ROOT / "sdk/python/examples/train.py").read_text()
    assert run_python(gateway, source, bucket.name) == "64 samples; the weights came back: True\n"
