"""How topics should be configured on Kafka, and what is unsafe about those that are not."""

from collections.abc import Iterator, Mapping

from labelsieve.streams.transport import Topic

_DAY_MS = 86_400_000
_LARGEST_MESSAGE = 2**20


def needed_configs(topic: Topic) -> dict[str, str]:
    return {"cleanup.policy": "compact" if topic.compacted else "delete"}


def wanted_configs(topic: Topic, replicas: int) -> dict[str, str]:
    """A topic is created without those that the broker refuses."""
    configs = {"min.insync.replicas": 2 if replicas >= 3 else 1}
    if topic.retention_days:
        configs["retention.ms"] = topic.retention_days * _DAY_MS
    if topic.compacted:
        # Without a limit, a forgotten event could stay on disk for ever in a quiet topic.
        configs["max.compaction.lag.ms"] = _DAY_MS // 2
    if topic.internal:
        # The segment being written is never compacted or deleted.
        configs |= {"segment.bytes": 16 * 2**20, "segment.ms": _DAY_MS // 2}
    if topic.internal and topic.compacted:
        # Longer than it takes to read the topic, so that a reader sees whole snapshots.
        configs["min.compaction.lag.ms"] = 60_000
    return {name: str(value) for name, value in configs.items()}


def topic_hazards(topic: Topic, configs: Mapping[str, str]) -> Iterator[str]:
    if not configs:
        yield f"The configuration of {topic.name} cannot be read, so its retention and compaction are unchecked."
        return
    # Managed services do not show every setting.
    policy = configs.get("cleanup.policy", "delete")
    retention_ms = int(configs.get("retention.ms", -1)) if "delete" in policy else -1
    retention_bytes = int(configs.get("retention.bytes", -1)) if "delete" in policy else -1
    if topic.compacted and (retention_ms >= 0 or retention_bytes >= 0):
        yield f"{topic.name} has cleanup.policy={policy}: retention will delete what it stores. Set it to compact."
    elif topic.compacted and "compact" not in policy:
        yield f"{topic.name} is not compacted: it grows without limit and forgets nothing. Set cleanup.policy=compact."
    if topic.retention_days:
        if "compact" in policy:
            yield f"{topic.name} is compacted: records can vanish before they are read. Set cleanup.policy=delete."
        if 0 <= retention_ms < topic.retention_days * _DAY_MS:
            yield (
                f"{topic.name} keeps records for {retention_ms / 3_600_000:.3g} hours: a longer outage loses them. "
                f"Set retention.ms to {topic.retention_days} days or more."
            )
        if retention_bytes >= 0:
            yield f"{topic.name} keeps {retention_bytes} bytes a partition: a larger backlog loses records."
    if int(configs.get("max.message.bytes", _LARGEST_MESSAGE)) < _LARGEST_MESSAGE:
        yield f"{topic.name} refuses messages that labelsieve may write. Set max.message.bytes to {_LARGEST_MESSAGE}."


def is_fragile(replicas: int, configs: Mapping[str, str]) -> bool:
    """Whether the loss of one broker can lose acknowledged records, or stop all writing."""
    return (
        replicas < 3
        or configs.get("min.insync.replicas") == "1"
        or configs.get("unclean.leader.election.enable") == "true"
    )
