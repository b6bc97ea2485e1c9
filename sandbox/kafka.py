"""librdkafka's mock cluster, which speaks Kafka's protocol to any process on this machine.

`python -m sandbox.kafka` prints its KAFKA_BOOTSTRAP_SERVERS and serves until it is stopped.
It creates topics on first use, and keeps only about 5 MB of each partition, in memory.
"""

import ctypes
import signal
import uuid
from contextlib import closing, suppress
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition, cimpl

BROKERS = 3
PRODUCER = 0
ALL_BROKERS = -1

# The Python binding can start a mock cluster but not take it down, so call the library under it.
_library = ctypes.CDLL(cimpl.__file__)


def _call(name: str, *args: Any, returns: Any = c_int) -> Any:
    function = getattr(_library, f"rd_kafka_{name}")
    function.restype = returns
    return function(*args)


class Cluster:
    """Runs in threads of this process, on 127.0.0.1, until it is closed."""

    def __init__(self) -> None:
        conf, none = c_void_p(_call("conf_new", returns=c_void_p)), c_size_t(0)
        _call("conf_set", conf, b"log_level", b"3", None, none)
        self._owner = c_void_p(_call("new", PRODUCER, conf, None, none, returns=c_void_p))
        self._cluster = c_void_p(_call("mock_cluster_new", self._owner, BROKERS, returns=c_void_p))
        servers = _call("mock_cluster_bootstraps", self._cluster, returns=c_char_p)
        self.servers: str = servers.decode()

    def create_topic(self, topic: str, partitions: int) -> None:
        _call("mock_topic_create", self._cluster, topic.encode(), partitions, BROKERS)

    def down(self) -> None:
        """Drop every connection and refuse new ones. The messages are kept."""
        _call("mock_broker_set_down", self._cluster, ALL_BROKERS)

    def up(self) -> None:
        _call("mock_broker_set_up", self._cluster, ALL_BROKERS)

    def refuse_writes(self, *codes: int) -> None:
        """Answer the next produce requests with these `KafkaError` codes, one each."""
        errors = (c_int * len(codes))(*codes)
        produce = ctypes.c_int16(0)
        _call(
            "mock_push_request_errors_array", self._cluster, produce, c_size_t(len(codes)), errors
        )

    def close(self) -> None:
        _call("mock_cluster_destroy", self._cluster)
        _call("destroy", self._owner)


class Reader:
    """A real consumer of a whole topic, from its beginning."""

    def __init__(self, servers: str, topic: str) -> None:
        self.messages: list[Message] = []
        self._consumer = Consumer(
            {
                "bootstrap.servers": servers,
                "group.id": str(uuid.uuid4()),
                "allow.auto.create.topics": True,
                "enable.auto.commit": False,
                "enable.metrics.push": False,
                # The mock answers an empty fetch only after this long, whatever arrives meanwhile.
                "fetch.wait.max.ms": 10,
                "reconnect.backoff.max.ms": 200,
                "log_level": 0,
            }
        )
        partitions = self._consumer.list_topics(topic, timeout=30).topics[topic].partitions
        self._consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for n in partitions])

    def poll(self, timeout: float = 0.05) -> list[Message]:
        """The messages that are new since the last call. All are kept in `messages`."""
        new = [each for each in self._consumer.consume(10_000, timeout) if not each.error()]
        self.messages += new
        return new

    def close(self) -> None:
        self._consumer.close()


if __name__ == "__main__":
    with closing(Cluster()) as cluster, suppress(KeyboardInterrupt):
        print(cluster.servers, flush=True)
        signal.pause()
