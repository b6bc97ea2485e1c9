"""The stand-in's memory: every version of every object, a line each, in one file."""

import json
import secrets
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

Object = dict[str, Any]


class ApiError(Exception):
    def __init__(self, status: int, message: str, **details: Any) -> None:
        self.status = status
        self.body = {"error": {"type": "invalid_request_error", "message": message, **details}}


def missing(kind: str, id: str, param: str = "id") -> ApiError:
    status = 404 if param == "id" else 400
    return ApiError(status, f"No such {kind}: '{id}'", code="resource_missing", param=param)


class Ledger:
    def __init__(self, path: Path) -> None:
        self.objects: defaultdict[str, dict[str, Object]] = defaultdict(dict)
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("a+b", buffering=0)
        whole_lines = path.read_bytes().rpartition(b"\n")
        for line in whole_lines[0].splitlines():
            self._keep(json.loads(line))
        # A kill may have cut the last line short. Nobody was told of that change.
        self._file.truncate(len(whole_lines[0]) + len(whole_lines[1]))

    def add(self, kind: str, prefix: str, **fields: Any) -> Object:
        id = f"{prefix}_{secrets.token_hex(12)}"
        return self.save({"id": id, "object": kind, "created": int(time.time()), **fields})

    def save(self, item: Object, **changes: Any) -> Object:
        """Store a new version. Versions already handed out stay as they were."""
        item = item | changes
        self._file.write(json.dumps(item).encode() + b"\n")
        self._keep(item)
        return item

    def get(self, kind: str, id: str, param: str = "id") -> Object:
        if id not in self.objects[kind]:
            raise missing(kind, id, param)
        return self.objects[kind][id]

    def page(self, kind: str, query: Object) -> Object:
        """One page of a list, newest first."""
        limit = min(int(query.get("limit", 10)), 100)
        since = int(query.get("created", {}).get("gte", 0))
        filters = {name: query[name] for name in ("customer", "payment_intent") if name in query}
        items = reversed(self.objects[kind].values())
        if cursor := query.get("starting_after"):
            self.get(kind, cursor, "starting_after")
            next(item for item in items if item["id"] == cursor)
        found: list[Object] = []
        for item in items:
            if item["created"] < since or len(found) > limit:
                break
            if filters.items() <= item.items():
                found.append(item)
        url, has_more = f"/v1/{kind}s", len(found) > limit
        return {"object": "list", "url": url, "data": found[:limit], "has_more": has_more}

    def close(self) -> None:
        self._file.close()

    def _keep(self, item: Object) -> None:
        self.objects[item["object"]][item["id"]] = item
