"""Prometheus metrics. No label value derives from a request's content."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector


class ServerMetrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.request_count = Counter("altrans_requests", "Responses.", ["route", "status"], registry=registry)
        self.latency = Histogram("altrans_request_seconds", "Request latency.", ["route"], registry=registry)
        self.queue_length = Gauge("altrans_waiting_requests", "Requests in the queue.", registry=registry)
        self.batch_size = Histogram(
            "altrans_batch_requests", "Batch size.", buckets=[1, 2, 4, 8, 16, 32, 64], registry=registry
        )
        self.policy_info = Info("altrans_policy", "The policy being served.", registry=registry)
