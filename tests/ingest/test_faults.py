"""Networks, stores and partners that fail in the middle of a transfer."""

import os
from datetime import timedelta

import paramiko
import pytest

from ingest.bucket import storage, unfinished_uploads
from ingest.bucket.storage import Upload
from ingest.errors import Disconnected, PartnerError, StoreAway, StoreError
from ingest.models import Step, Transfer
from ingest.remote import ssh
from ingest.transfers import copying, source_cleanup, sources, videos
from streaming.models import Video
from tests.ingest.conftest import MIB


@pytest.fixture
def large(clip, settings):
    settings.INGEST_PART_BYTES = 5 * MIB
    return clip(size=22 * MIB)


@pytest.fixture
def s3_proxy(bucket, minio, proxy, monkeypatch):
    between = proxy(minio.port)
    for name, value in os.environ.items():
        if name.startswith("AWS_ENDPOINT_URL"):
            monkeypatch.setenv(name, value.replace(str(minio.port), str(between.port)))
    return between


@pytest.fixture
def sent(monkeypatch):
    """The number of each part that reached S3."""
    numbers, send = [], Upload.send

    def counting(upload, number, *args):
        part = send(upload, number, *args)
        numbers.append(number)
        return part

    monkeypatch.setattr(Upload, "send", counting)
    return numbers


def fail():
    raise StoreError("S3 failed.")


def test_a_silent_connection_times_out_and_the_copy_resumes(
    new_drop, server, proxy, large, sent, settings
):
    between = proxy(server.port)
    drop = new_drop(port=between.port)
    drop.put("a.mp4", large)
    queued = drop.scan()
    settings.INGEST_TIMEOUT_SECONDS = 1
    drop.connection.sftp.channel.settimeout(2)
    between.stall(after=13 * MIB)

    with pytest.raises(PartnerError, match="No SFTP session"):
        drop.advance(queued)
    assert Transfer.objects.get().error
    assert sorted(sent) == [1, 2]

    between.heal()
    settings.INGEST_TIMEOUT_SECONDS = 30
    drop.work()
    drop.assert_stored(large)
    assert sorted(sent) == [1, 2, 3, 4, 5]


def test_a_cut_connection_is_made_again_and_the_copy_goes_on_where_it_was(
    new_drop, server, proxy, large, before
):
    between = proxy(server.port)
    drop = new_drop(port=between.port)
    drop.put("a.mp4", large)
    before(copying._Progress, "report", between.cut)

    assert drop.advance(drop.scan()).attempt == 1
    drop.assert_stored(large)
    assert between.connections == 2


def test_a_connection_that_makes_no_progress_fails_the_attempt(
    new_drop, server, proxy, clip, before
):
    between = proxy(server.port)
    drop = new_drop(port=between.port)
    drop.put("a.mp4", clip())
    before(Upload, "start", lambda: between.stall() or drop.connection.sftp.channel.settimeout(0.2))

    with pytest.raises(Disconnected, match=r"silent for 0\.2 s"):
        drop.advance(drop.scan())


@pytest.mark.parametrize("fault", ["refuse", "stall"])
def test_while_s3_is_away_the_source_stays(drop, clip, s3_proxy, settings, before, fault):
    drop.put("a.mp4", clip())
    queued = drop.scan()

    def break_s3():
        settings.INGEST_TIMEOUT_SECONDS = 0.1
        getattr(s3_proxy, fault)()

    before(Upload, "send", break_s3)
    with pytest.raises(StoreAway, match="S3 failed"):
        drop.advance(queued)
    assert drop.files() == ["a.mp4"]

    s3_proxy.cut()
    s3_proxy.heal()
    settings.INGEST_TIMEOUT_SECONDS = 30
    drop.work()
    drop.assert_stored(clip())


def test_a_lost_answer_to_the_completion_stores_nothing_twice(drop, clip, s3_proxy, before):
    drop.put("a.mp4", clip())
    before(Upload, "complete", s3_proxy.lose_answers)

    drop.work()

    drop.assert_stored(clip())
    assert s3_proxy.connections > 1


@pytest.mark.parametrize("change", ["delete", "replace", "overwrite", "truncate"])
def test_a_source_that_changes_during_the_copy_leaves_nothing(drop, large, clip, before, change):
    drop.configure(afterwards="keep")  # So it is copied under its own name.
    path, other = drop.put("a.mp4", large, mtime=1000), clip(1, size=len(large))

    def overwrite():
        with path.open("r+b") as file:
            file.write(other)
        os.utime(path, (1000, 1000))

    acts = {
        "delete": path.unlink,
        "replace": lambda: drop.put("a.mp4", other, mtime=1000),
        "overwrite": overwrite,
        "truncate": lambda: os.truncate(path, 100),
    }
    before(copying._Progress, "report", acts[change])

    assert drop.work().step == Step.DROPPED
    drop.assert_stored()
    assert drop.uploads() == []

    drop.work()
    drop.assert_stored(*[other] if change in ("replace", "overwrite") else [])


def test_a_scan_stops_the_copy_of_a_file_that_has_changed(drop, clip, before):
    drop.put("a.mp4", clip(1))
    queued = drop.scan()
    before(
        copying._Progress, "report", lambda: (drop.put("a.mp4", clip(2, size=9000)), drop.scan())
    )

    assert drop.advance(queued).step == Step.DROPPED
    assert drop.uploads() == []


def test_a_resumed_copy_replaces_a_stored_part_that_differs(drop, large, before, sent):
    drop.configure(afterwards="keep")
    drop.put("a.mp4", large, mtime=1000)
    before(Upload, "complete", fail)
    with pytest.raises(StoreError):
        drop.work()
    edited = bytearray(large)
    edited[6 * MIB] ^= 1
    drop.put("a.mp4", edited, mtime=1000)
    sent.clear()

    drop.work()

    drop.assert_stored(edited)
    assert sent == [2]


def test_s3_refuses_a_part_that_was_damaged_on_the_way(drop, clip, monkeypatch):
    drop.put("a.mp4", clip())
    send = Upload.send
    monkeypatch.setattr(
        Upload, "send", lambda up, n, data, crc: send(up, n, bytes(data)[::-1], crc)
    )

    with pytest.raises(StoreError, match=r"(?i)checksum"):
        drop.work()
    drop.assert_stored()


def test_an_upload_that_the_store_will_not_complete_is_begun_afresh(drop, clip, monkeypatch):
    complete, spoilt = Upload.complete, set()

    def refuse_the_first(upload, parts, size, crc32):
        spoilt.update(spoilt or [upload])
        complete(upload, parts, size, storage.encode_crc32(1) if upload in spoilt else crc32)

    monkeypatch.setattr(Upload, "complete", refuse_the_first)
    drop.put("a.mp4", clip())
    with pytest.raises(StoreError, match=r"(?i)checksum"):
        drop.work()
    assert not drop.uploads()
    drop.work()
    drop.assert_stored(clip())


def test_a_connection_that_drops_as_sftp_is_asked_for_is_given_up(drop, settings, monkeypatch):
    settings.INGEST_TIMEOUT_SECONDS = 2
    expect_answer = paramiko.Channel._event_pending

    def drop_first(channel):
        channel.get_transport().close()
        expect_answer(channel)

    monkeypatch.setattr(paramiko.Channel, "_event_pending", drop_first)
    with pytest.raises(Disconnected):
        ssh.connect(drop.partner)


def spoil(drop):
    transfer = Transfer.objects.latest("created_at")
    drop.bucket.client.put_object(
        Bucket=transfer.bucket, Key=transfer.key, Body=bytes(transfer.size)
    )


@pytest.mark.parametrize("size", [0, 9 * MIB])
def test_a_failed_verification_leaves_the_source_and_the_good_object(drop, clip, before, size):
    drop.put("a.mp4", clip(1))
    drop.work()
    drop.put("a.mp4", clip(2, size=size))
    before(storage, "matches", lambda: spoil(drop))

    with pytest.raises(StoreError, match="other bytes"):
        drop.work()
    drop.assert_stored(clip(1))
    [source] = drop.files()
    assert (drop.folder / source).read_bytes() == clip(2, size=size)

    drop.work()
    drop.assert_stored(clip(1), clip(2, size=size))


def test_other_bytes_in_the_store_are_found_before_the_source_is_deleted(drop, clip, before):
    drop.put("a.mp4", clip())
    before(source_cleanup, "retire", lambda: spoil(drop))

    with pytest.raises(StoreError, match="the source is kept"):
        drop.work()
    assert drop.files() == ["a.mp4"]

    os.utime(drop.folder / "a.mp4", (1000, 1000))
    drop.work()
    assert drop.bucket.read(Video.objects.get(version=2).key) == clip()
    assert drop.files() == []


def test_an_older_upload_never_becomes_the_latest_version(drop, clip, before):
    drop.put("a.mp4", clip(1))
    before(videos, "publish", fail)
    with pytest.raises(StoreError):
        drop.work()
    older = Transfer.objects.get()
    drop.put("a.mp4", clip(2, size=9000))
    drop.advance(drop.scan())

    assert drop.advance(older).step == Step.DROPPED
    drop.assert_stored(clip(2, size=9000))


def test_abandoned_uploads_are_cleaned_up_and_no_others(drop, clip, before, monkeypatch):
    for name in ("gone.mp4", "retried.mp4"):
        drop.put(name, clip())
        before(Upload, "send", fail)
        with pytest.raises(StoreError):
            drop.advance(drop.scan())
    (drop.folder / "gone.mp4").unlink()
    retried = drop.scan()
    foreign = ["backups/x", f"videos/other/{'0' * 8}{'-0000' * 3}-{'0' * 12}/1/a.mp4"]
    for key in [*foreign, retried.key.replace("/1/", "/0/")]:
        drop.bucket.client.create_multipart_upload(Bucket=drop.bucket.name, Key=key)

    assert unfinished_uploads.clean_up() == 2
    assert drop.uploads() == sorted([*foreign, retried.key])

    monkeypatch.setattr(unfinished_uploads, "ABANDON_AFTER", timedelta(0))
    unfinished_uploads.clean_up()
    assert drop.uploads() == ["backups/x"]
    drop.work()
    assert Video.objects.get().path == "retried.mp4"


@pytest.mark.parametrize("complete", ["rename", "quiet"])
def test_a_source_replaced_during_the_copy_by_its_near_twin_is_not_deleted(
    new_drop, clip, before, monkeypatch, settings, complete
):
    """It has the same size and mtime, and differs in one byte that no sample covers."""
    drop, first = new_drop(complete=complete, quiet_seconds=0), clip(size=9 * MIB)
    second = first[:MIB] + bytes([first[MIB] ^ 1]) + first[MIB + 1 :]
    settings.INGEST_KEEP_SECONDS = 0
    if complete == "rename":
        monkeypatch.delattr(sources, "check_every_byte")  # It needs no second reading.
    drop.put("a.mp4", first, mtime=1000)
    drop.scan()
    before(copying._Progress, "report", lambda: drop.put("a.mp4", second, mtime=1000))

    for _ in range(3):
        drop.work()

    drop.assert_stored(first, second)
    assert drop.files() == []


def test_a_newer_upload_waits_for_the_one_that_was_renamed_before_it(drop, clip, before, settings):
    settings.INGEST_REREAD_BYTES = 0
    drop.put("a.mp4", clip(1))
    before(Upload, "send", fail)
    with pytest.raises(StoreError):
        drop.work()
    drop.put("a.mp4", clip(2))
    assert drop.scan().step == Step.ARRIVING

    drop.settle()

    drop.assert_stored(clip(1), clip(2))
    assert drop.files() == []
