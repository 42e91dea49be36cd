"""What Prometheus would read of our metrics."""

from prometheus_client.parser import text_string_to_metric_families

PREFIX = "edgeops_maintenance_"


def scraped(text):
    """By site and host, each metric's value or the label that stands for it. No series may come twice."""
    found = {}
    for family in text_string_to_metric_families(text):
        for name, labels, value, *_ in family.samples if family.name.startswith(PREFIX) else ():
            own = found.setdefault((labels["site"], labels["host"]), {})
            assert name.removeprefix(PREFIX) not in own
            own[name.removeprefix(PREFIX)] = labels.get("outcome") or labels.get("inventory") or value
    return found
