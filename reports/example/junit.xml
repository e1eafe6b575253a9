<?xml version='1.0' encoding='utf-8'?>
<testsuites name="compare-perf" tests="4" failures="1" errors="0" skipped="0" time="34.218"><testsuite name="compare-perf" tests="4" errors="0" failures="1" skipped="0" time="34.218"><testcase name="inception_v1" classname="compare-perf" time="10.6673"><failure message="regressed: latency +54.3%! (+48.7% .. +60.1%), throughput -35.2%! (-38.6% .. -31.6%), load +2.0% (-5.4% .. +9.9%), rss +1.5% (+0.8% .. +2.2%)">LRN n8: 2.10 ms -&gt; 7.46 ms, 71% of the change (same kernel)
LRN n3: 0.68 ms -&gt; 2.50 ms, 24% of the change (same kernel)
worse, and not gated without --gate +latency_avg,latency_min,latency_p95
load 85.7 ms -&gt; 87.4 ms, rss 86.4 MiB -&gt; 87.7 MiB, outputs match
next, in the run's folder: compare-perf repro . inception_v1 -o repro-inception_v1-a5f05d81</failure><system-out>The run:
1 of 4 models regressed: inception_v1. All outputs match.
ref: ort-1.20: onnxruntime 1.20.0, CPU, f32, 2 threads
target: ort-1.21: onnxruntime 1.21.0, CPU, f32, 2 threads
gates: latency 3%, throughput 3%, cpu_time 25%, startup 50% and 50 ms, load 10% and 5 ms, first_result 25% and 50 ms, rss 5% and 5 MiB, rss_growth 5 MiB per 1,000 inferences, outputs
geomean of 4: regressed: latency +12.0%! (+11.0% .. +13.1%), throughput -10.6%! (-11.8% .. -9.3%), load +2.7% (-2.1% .. +7.7%), rss +1.0% (-0.6% .. +2.7%)
calls: 94 to 354 calls a side stand behind each verdict, as few as 14 in a process. That cannot rule out a stall rarer than 1 call in 14, or a change that comes later; --iterations looks further
! regressed</system-out></testcase><testcase name="squeezenet" classname="compare-perf" time="2.4742"><system-out>unchanged: latency +0.9% (-0.9% .. +2.7%), throughput -0.5% (-2.9% .. +1.9%), load +6.9% (-11.7% .. +29.4%), rss +2.6% (+1.5% .. +3.7%)
load 21.2 ms -&gt; 22.7 ms, rss 38.6 MiB -&gt; 39.6 MiB, outputs match</system-out></testcase><testcase name="resnet50" classname="compare-perf" time="13.2818"><system-out>unchanged: latency +0.8% (-0.5% .. +2.2%), throughput -0.4% (-3.2% .. +2.3%), load -0.1% (-3.0% .. +2.8%), rss +0.1% (-4.3% .. +4.6%)
load 369 ms -&gt; 369 ms, rss 302 MiB -&gt; 303 MiB, outputs match</system-out></testcase><testcase name="inception_v2" classname="compare-perf" time="7.79454"><system-out>unchanged: latency +0.4% (-0.5% .. +1.3%), throughput -0.4% (-2.5% .. +0.7%), load +2.0% (-1.2% .. +5.5%), rss +0.1% (-5.4% .. +5.8%)
load 173 ms -&gt; 177 ms, rss 155 MiB -&gt; 155 MiB, outputs match</system-out></testcase></testsuite></testsuites>
