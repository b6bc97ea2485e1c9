"""Runs a Kafka Connect configuration in Debezium's embedded engine.

    python engine.py CONNECTOR_JSON OUTPUT

Each record becomes a line of OUTPUT, converted as Connect would convert it for Kafka. This needs
Java and the packages in requirements.txt, so it has a virtual environment of its own.
"""

import json
import os
import re
import sys
from pathlib import Path

import jpype
from pydbzengine import BasePythonChangeHandler, DebeziumEngine

# Connect's EnvVarConfigProvider does this.
config = {
    name: re.sub(r"\$\{env:(\w+)\}", lambda found: os.environ[found[1]], value)
    for name, value in json.loads(Path(sys.argv[1]).read_text())["config"].items()
}
output = Path(sys.argv[2]).resolve()
os.chdir(output.parent)  # The engine writes a log under the working folder.


def convert(part, method, *args):
    converter = jpype.JClass(config[f"{part}.converter"])()
    return bytes(getattr(converter, method)(*args)).decode()


def as_message(record):
    topic = str(record.topic())
    return {
        "topic": topic,
        "key": convert("key", "fromConnectData", topic, record.keySchema(), record.key()),
        "value": convert("value", "fromConnectData", topic, record.valueSchema(), record.value()),
        "headers": {
            str(each.key()): convert(
                "header", "fromConnectHeader", topic, each.key(), each.schema(), each.value()
            )
            for each in record.headers()
        },
    }


class Printer(BasePythonChangeHandler):
    def handleJsonBatch(self, records):
        with output.open("a") as file:
            file.writelines(json.dumps(as_message(record.value())) + "\n" for record in records)


standalone = {
    "name": "showrunner-outbox",
    "offset.storage": "org.apache.kafka.connect.storage.FileOffsetBackingStore",
    "offset.storage.file.filename": str(output.with_suffix(".offsets")),
    "offset.flush.interval.ms": "0",
}
DebeziumEngine(config | standalone, Printer(), format="connect").run()
