"""Uploads and deliveries, judged by the bucket, the folders and what a subscriber was told."""

import random
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from botocore.exceptions import ClientError

from ingest import partners
from ingest.models import Partner
from sandbox.chaos.load import Load
from sandbox.chaos.tally import Tally
from sandbox.clips import write_clip
from showrunner.outbox.models import Event

QUIET_SECONDS = 2
# The last goes to S3 in two parts, and is too large to be read again in full before it is retired.
SIZES = [50_000, 200_000, 200_000, 600_000, 600_000, 2_000_000, 9_000_000]


@dataclass
class Upload:
    path: str
    sha256: str
    # The partner overwrote it, so it may never have been seen.
    replaced: bool = False
    # Only a quiet period vouches for it, so its source stays for a day.
    kept: bool = False


@cache
def _digest(path: Path, version: object) -> str:
    """Reading a backlog afresh at each look would take the processor from the product."""
    return sha256(path.read_bytes()).hexdigest()


class Videos(Load):
    def prepare(self) -> list[Callable[[], None]]:
        self.uploads: list[Upload] = []
        self._digests: dict[str, str] = {}
        sftp = self.stage.sftp
        self.deliveries: dict[str, list[dict[str, str]]] = {}
        for complete in (
            Partner.Complete.RENAME,
            Partner.Complete.QUIET,
            Partner.Complete.MANIFEST,
        ):
            by_folder = complete == Partner.Complete.MANIFEST
            (sftp.root / complete).mkdir()
            partner = Partner(
                name=complete.value,
                host=sftp.host,
                port=self.stage.proxies["sftp"].port,
                user=sftp.user,
                host_key=sftp.host_key,
                folder=f"/{complete}",
                layout=Partner.Layout.FOLDERS if by_folder else Partner.Layout.FILES,
                complete=complete,
                quiet_seconds=QUIET_SECONDS,
            )
            partners.save(partner, private_key=sftp.key_file.read_text(), by=None)
        return [self._upload, self._replace, self._grow, self._deliver]

    def judge(self) -> dict[str, Tally]:
        root = self.stage.sftp.root
        sources = {}
        for path in root.glob("*/**/*"):
            with suppress(FileNotFoundError, IsADirectoryError):
                stat = path.stat()
                version = stat.st_ino, stat.st_size, stat.st_ctime_ns
                sources[str(path.relative_to(root))] = _digest(path, version)
        objects, told = self.objects(), self._told()
        return {
            "videos": judge_videos(list(self.uploads), objects, sources),
            "deliveries": judge_deliveries(dict(self.deliveries), objects, told),
        }

    def objects(self) -> dict[str, str]:
        """The SHA-256 of each object's bytes, by key."""
        keys = self.stage.bucket.list_keys()
        for key in set(keys) - set(self._digests):
            with suppress(ClientError):  # It was never published, and has just been discarded.
                self._digests[key] = sha256(self.stage.bucket.read(key)).hexdigest()
        return {key: self._digests[key] for key in keys if key in self._digests}

    def _told(self) -> list[dict[str, Any]]:
        """Only the load of events has a subscriber. Without it, the outbox itself is read."""
        if "events" in self.stage.loads:
            return list(self.stage.webhook.events)
        written = Event.objects.filter(type__startswith="delivery.").order_by("serial")
        return [event.payload for event in written]

    def _upload(self) -> None:
        chance = random.Random(self.seed)
        for number in self.paced(3):
            self._put(f"rename/whole-{number}.mp4", chance.choice(SIZES), chance)

    def _replace(self) -> None:
        """With other bytes of the same size, at about the time that the first are being moved."""
        chance = random.Random(f"replace {self.seed}")
        for number in self.paced(6):
            path, size = f"rename/replaced-{number}.mp4", chance.choice(SIZES[:-1])
            first = self._put(path, size, chance)
            self.client.stopped.wait(chance.uniform(0.5, 4))
            first.replaced = True
            self._put(path, size, chance)

    def _grow(self) -> None:
        """Under its final name, with pauses that may outlast the quiet period."""
        chance = random.Random(f"grow {self.seed}")
        for number in self.paced(8):
            path, content = f"quiet/growing-{number}.mp4", self._clip(600_000, chance)
            self.uploads.append(Upload(path, sha256(content).hexdigest(), kept=True))
            with (self.stage.sftp.root / path).open("wb", buffering=0) as file:
                file.write(content[:300_000])
                self.client.stopped.wait(chance.uniform(0.2, 2.5) * QUIET_SECONDS)
                file.write(content[300_000:])

    def _deliver(self) -> None:
        """Folders, with the manifest first or last. Each that has gone gets one correction."""
        chance, root = random.Random(f"deliver {self.seed}"), self.stage.sftp.root / "manifest"
        films: dict[str, bytes] = {}
        for number in self.paced(8):
            for title in [title for title in films if not any((root / title).iterdir())]:
                self._send_folder(title, films.pop(title), chance)
            films[title := f"title-{number}"] = self._clip(chance.choice(SIZES[:-1]), chance)
            self._send_folder(title, films[title], chance)

    def _send_folder(self, title: str, film: bytes, chance: random.Random) -> None:
        versions = self.deliveries.get(title, [])
        files = {"film.mp4": film, "en.srt": f"{title}, version {len(versions) + 1}".encode()}
        lines = (f"{sha256(content).hexdigest()}  {name}\n" for name, content in files.items())
        files["SHA256SUMS"] = "".join(lines).encode()
        digests = {name: sha256(content).hexdigest() for name, content in files.items()}
        self.deliveries[title] = [*versions, digests]
        (self.stage.sftp.root / "manifest" / title).mkdir(exist_ok=True)
        sent = [name for name in files if not (versions and name == "film.mp4")]
        for name in chance.sample(sent, len(sent)):
            self._write(f"manifest/{title}/{name}", files[name])
            self.client.stopped.wait(chance.uniform(0, 1))

    def _put(self, path: str, size: int, chance: random.Random) -> Upload:
        return self._write(path, self._clip(size, chance))

    def _write(self, path: str, content: bytes) -> Upload:
        self.uploads.append(upload := Upload(path, sha256(content).hexdigest()))
        draft = self.stage.folder / upload.sha256
        draft.write_bytes(content)
        draft.replace(self.stage.sftp.root / path)
        return upload

    def _clip(self, size: int, chance: random.Random) -> bytes:
        seed = chance.getrandbits(64)
        path = write_clip(self.stage.folder / f"{seed}.mp4", seed, size=size)
        content = path.read_bytes()
        path.unlink()
        return content


def judge_videos(
    uploads: list[Upload], objects: Mapping[str, str], sources: Mapping[str, str]
) -> Tally:
    """`objects` and `sources` give the SHA-256 of all that is in the bucket and in the folders."""
    tally = Tally()
    copies = Counter(objects.values())
    for upload in uploads:
        if copies[upload.sha256] or not upload.replaced:
            tally.expect_once(f"the object of {upload.path}", copies[upload.sha256])
        if upload.kept and sources.get(upload.path) != upload.sha256:
            tally.wrong.append(f"{upload.path} was not kept for a day")
    whole = {upload.sha256 for upload in uploads}
    tally.wrong += [f"{key} is no whole upload" for key in objects if objects[key] not in whole]
    kept = {upload.path for upload in uploads if upload.kept}
    tally.owed += [f"the removal of {path}" for path in sources if path not in kept]
    return tally


def judge_deliveries(
    sent: Mapping[str, list[dict[str, str]]], objects: Mapping[str, str], told: list[dict[str, Any]]
) -> Tally:
    """`sent` has each folder's versions, as SHA-256 by path. `told` is in order of arrival."""
    tally = Tally()
    events = {event["id"]: event for event in told if event["type"].startswith("delivery.")}
    stored = [event["data"] for event in events.values() if event["type"] == "delivery.stored"]
    tally.wrong += [
        f"{event['data']['folder']} was quarantined: {event['data']['reason']}"
        for event in events.values()
        if event["type"] == "delivery.quarantined"
    ]
    for folder, versions in sent.items():
        heard = [each for each in stored if each["folder"] == folder]
        numbers = [each["version"] for each in heard]
        for number in range(1, len(versions) + 1):
            tally.expect_once(f"version {number} of {folder}", numbers.count(number))
        if numbers != sorted(numbers):
            tally.wrong.append(f"the versions of {folder} came as {numbers}")
        for each in heard:
            # An object that is newer than the listing of the bucket is judged the next time.
            held = {a["path"]: objects.get(a["key"], a["sha256"]) for a in each["assets"]}
            if [held] != versions[each["version"] - 1 : each["version"]]:
                tally.wrong.append(f"version {each['version']} of {folder} is not what was sent")
    return tally
