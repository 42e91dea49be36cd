"""Readings in Prometheus's text format, through prometheus-client."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING

from ...module_utils._core.errors import MissingLibrary
from ...module_utils._rollout.metrics import Metric, Readings, Subject

if TYPE_CHECKING:
    from prometheus_client import Metric as Family

_BY_NAME = {metric.full_name: metric for metric in Metric}


@dataclass(frozen=True)
class Exposition:
    """The library takes it as a collector."""

    hosts: Mapping[Subject, Readings] = field(default_factory=dict)
    # The metrics of other programs, or of a newer release.
    others: Iterable[Family] = ()

    def collect(self) -> Iterable[Family]:
        for metric in Metric:
            family = library().Metric(metric.full_name, metric.description, "gauge")
            for subject in sorted(subject for subject, readings in self.hosts.items() if metric in readings):
                labels, value = subject._asdict(), self.hosts[subject][metric]
                if metric.label:
                    labels, value = labels | {metric.label: value}, 1
                family.add_sample(metric.full_name, labels, value)
            if family.samples:
                yield family
        yield from self.others

    def as_text(self) -> str:
        return str(library().generate_latest(self).decode())

    @classmethod
    def read(cls, text: str, job: str | None = None) -> Exposition:
        """Empty if the text is damaged, as Prometheus then gets nothing of it either."""
        try:
            families = list(library().parser.text_string_to_metric_families(text))
        except (ValueError, IndexError):
            return cls()
        hosts: dict[Subject, Readings] = {}
        for family in (family for family in families if family.name in _BY_NAME):
            metric = _BY_NAME[family.name]
            for sample in (sample for sample in family.samples if sample.labels.get("job") == job):
                subject = Subject(sample.labels.get("site", ""), sample.labels.get("host", ""))
                hosts.setdefault(subject, {})[metric] = sample.labels.get(metric.label, sample.value)
        return cls(hosts, [family for family in families if family.name not in _BY_NAME])


def library() -> ModuleType:
    try:
        # Imported here, so that a run without maintain_metrics neither needs it nor waits for it.
        import prometheus_client.parser
    except ImportError:
        raise MissingLibrary("prometheus-client") from None
    return prometheus_client
