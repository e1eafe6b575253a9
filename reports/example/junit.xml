<?xml version='1.0' encoding='utf-8'?>
<testsuites name="compare-perf" tests="4" failures="1" errors="0" skipped="0" time="31.351"><testsuite name="compare-perf" tests="4" errors="0" failures="1" skipped="0" time="31.351"><testcase name="inception_v1" classname="compare-perf" time="9.54801"><failure message="regressed: latency +70.7%! (+70.2% .. +71.3%), throughput -41.2%! (-41.3% .. -41.1%), load +3.8% (-4.2% .. +12.5%), rss +1.7% (+0.6% .. +2.8%)">LRN n8: 1.31 ms -&gt; 6.41 ms, 69% of the change (same kernel)
LRN n3: 0.44 ms -&gt; 2.14 ms, 23% of the change (same kernel)
ReorderInput ReorderInput_token_8: 44.9 us -&gt; 111 us, 1% of the change (same kernel)
worse, and not gated without --gate +latency_avg,latency_min,latency_p95
load 75.7 ms -&gt; 78.6 ms, rss 86.1 MiB -&gt; 87.6 MiB, 90 -&gt; 90 nodes, outputs match
next, in the run's folder: compare-perf repro . inception_v1 -o repro-inception_v1-a5f05d81</failure><system-out>The run:
1 of 4 models regressed: inception_v1. All outputs match.
ref: ort-1.20: onnxruntime 1.20.0, CPU, f32, 2 threads
target: ort-1.21: onnxruntime 1.21.0, CPU, f32, 2 threads
size: libraries 32.622 -&gt; 40.028 MiB, +22.7%
gates: latency 3%, throughput 3%, cpu_time 25%, startup 50% and 50 ms, load 10% and 5 ms, first_result 25% and 50 ms, rss 5% and 5 MiB, rss_growth 5 MiB per 1,000 inferences, outputs
geomean of 4: regressed: latency +14.1%! (+13.6% .. +14.6%), throughput -12.5%! (-13.1% .. -11.9%), load +2.3% (-0.1% .. +4.8%), rss -0.4% (-1.8% .. +1.0%)
calls: 74 to 400 calls a side stand behind each verdict, as few as 14 in a process. That cannot rule out a stall rarer than 1 call in 14, or a change that comes later; --iterations looks further
! regressed</system-out></testcase><testcase name="inception_v2" classname="compare-perf" time="5.03978"><system-out>unchanged: latency +0.3% (-0.2% .. +0.9%), throughput -0.6% (-1.8% .. +0.6%), load +0.4% (-1.3% .. +2.0%), rss -3.1% (-8.3% .. +2.3%)
load 156 ms -&gt; 156 ms, rss 156 MiB -&gt; 151 MiB, 96 -&gt; 96 nodes, outputs match</system-out></testcase><testcase name="squeezenet" classname="compare-perf" time="3.26179"><system-out>unchanged: latency +0.2% (-0.6% .. +1.0%), throughput -0.6% (-3.3% .. +2.2%), load +3.2% (-4.8% .. +11.8%), rss +2.5% (+1.5% .. +3.4%)
load 21.3 ms -&gt; 22.0 ms, rss 38.7 MiB -&gt; 39.7 MiB, 40 -&gt; 40 nodes, outputs match</system-out></testcase><testcase name="resnet50" classname="compare-perf" time="13.501"><system-out>unchanged: latency -1.2% (-3.0% .. +0.6%), throughput +1.0% (-0.5% .. +2.5%), load +2.0% (-1.7% .. +5.8%), rss -2.4% (-6.0% .. +1.2%)
load 406 ms -&gt; 414 ms, rss 304 MiB -&gt; 297 MiB, 59 -&gt; 59 nodes, outputs match</system-out></testcase></testsuite></testsuites>
