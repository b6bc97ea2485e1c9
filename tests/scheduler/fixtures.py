import pytest


@pytest.fixture
def rig(transactional_db, settings, monkeypatch, tmp_path):
    """A `tests.scheduler.rig.Rig` with no jobs. Real workers can import its tasks too."""
    from showrunner.scheduler import jobs
    from showrunner.scheduler.models import Job
    from showrunner.scheduler.worker.bookkeeping import bookkeeping
    from tests.scheduler.rig import Rig

    jobs.remove(Job.objects.all())
    (notes := tmp_path / "notes").touch()
    monkeypatch.setenv("TEST_NOTES", str(notes))
    monkeypatch.setenv("CELERY_IMPORTS", "tests.scheduler.tasks")
    rig = Rig(notes)
    yield rig
    rig.close()
    bookkeeping.close()
