"""The workload of one request, again and again."""

from compare.measure.workloads.base import Workload

WORKLOAD = Workload
