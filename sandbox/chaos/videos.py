"""Uploads that are whole, replaced or still growing, judged by the bucket and the folders."""

import random
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256

from botocore.exceptions import ClientError

from ingest import partners
from ingest.models import Partner
from sandbox.chaos.load import Load
from sandbox.chaos.tally import Tally
from sandbox.clips import write_clip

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


class Videos(Load):
    def prepare(self) -> list[Callable[[], None]]:
        self.uploads: list[Upload] = []
        self._digests: dict[str, str] = {}
        sftp = self.stage.sftp
        for complete in (Partner.Complete.RENAME, Partner.Complete.QUIET):
            (sftp.root / complete).mkdir()
            partner = Partner(
                name=complete.value,
                host=sftp.host,
                port=self.stage.proxies["sftp"].port,
                user=sftp.user,
                host_key=sftp.host_key,
                folder=f"/{complete}",
                complete=complete,
                quiet_seconds=QUIET_SECONDS,
            )
            partners.save(partner, private_key=sftp.key_file.read_text(), by=None)
        return [self._upload, self._replace, self._grow]

    def judge(self) -> dict[str, Tally]:
        root = self.stage.sftp.root
        sources = {}
        for path in root.glob("*/*"):
            with suppress(FileNotFoundError):
                sources[str(path.relative_to(root))] = sha256(path.read_bytes()).hexdigest()
        return {"videos": judge_videos(list(self.uploads), self.objects(), sources)}

    def objects(self) -> dict[str, str]:
        """The SHA-256 of each object's bytes, by key."""
        keys = self.stage.bucket.list_keys()
        for key in set(keys) - set(self._digests):
            with suppress(ClientError):  # It was never published, and has just been discarded.
                self._digests[key] = sha256(self.stage.bucket.read(key)).hexdigest()
        return {key: self._digests[key] for key in keys if key in self._digests}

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

    def _put(self, path: str, size: int, chance: random.Random) -> Upload:
        content = self._clip(size, chance)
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
