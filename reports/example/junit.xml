<?xml version='1.0' encoding='utf-8'?>
<testsuites name="compare-perf" tests="4" failures="1" errors="0" skipped="0" time="33.246"><testsuite name="compare-perf" tests="4" errors="0" failures="1" skipped="0" time="33.246"><testcase name="inception_v1" classname="compare-perf" time="12.4592"><failure message="regressed: latency +38.2%! (+33.5% .. +43.0%), throughput -26.6%! (-30.1% .. -22.9%), load -4.4%, rss -0.6%">LRN n8: 2.20 ms -&gt; 7.11 ms, 63% of the change (same kernel)
LRN n3: 0.70 ms -&gt; 2.39 ms, 22% of the change (same kernel)
worse, and not gated without --gate +latency_avg,latency_min,latency_p95,cpu_time
load 112 ms -&gt; 107 ms, rss 85.5 MiB -&gt; 84.9 MiB, outputs match
next, in the run's folder: compare-perf repro . inception_v1 -o repro-inception_v1-a5f05d81</failure><system-out>The run:
1 of 4 models regressed: inception_v1. All outputs match.
ref: ort-1.20: onnxruntime 1.20.0, CPU, f32, 2 threads
target: ort-1.21: onnxruntime 1.21.0, CPU, f32, 2 threads
gates: latency 3%, throughput 3%, load 10% and 5 ms, rss 5% and 5 MiB, rss_growth 5 MiB per 1,000 inferences, outputs
geomean of 4: regressed: latency +8.4%! (+7.4% .. +9.4%), throughput -8.1%! (-9.4% .. -6.9%), load -0.3%, rss +2.5%
calls: 46 to 216 calls a side stand behind each verdict, as few as 10 in a process. That cannot rule out a stall rarer than 1 call in 10, or a change that comes later; --iterations looks further
! regressed</system-out></testcase><testcase name="inception_v2" classname="compare-perf" time="7.65199"><system-out>unchanged: latency +0.4% (-1.7% .. +2.5%), throughput -1.7% (-4.6% .. +1.2%), load +1.6% (-3.8% .. +7.4%), rss +3.7% (-6.2% .. +14.6%)
load 277 ms -&gt; 281 ms, rss 151 MiB -&gt; 157 MiB, outputs match</system-out></testcase><testcase name="resnet50" classname="compare-perf" time="9.98126"><system-out>unchanged: latency -0.2% (-2.6% .. +2.2%), throughput +0.1% (-2.1% .. +2.3%), load +1.5% (-6.1% .. +9.7%), rss +4.0%
load 495 ms -&gt; 503 ms, rss 297 MiB -&gt; 309 MiB, outputs match</system-out></testcase><testcase name="squeezenet" classname="compare-perf" time="3.15396"><system-out>unchanged: latency -0.3% (-2.1% .. +1.6%), throughput -1.4% (-5.7% .. +3.2%), load +0.0% (-7.5% .. +8.1%), rss +3.0%
load 35.3 ms -&gt; 35.4 ms, rss 37.2 MiB -&gt; 38.3 MiB, outputs match</system-out></testcase></testsuite></testsuites>
