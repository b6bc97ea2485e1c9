"""Small real videos for the demo, the tests and the benchmarks. One seed gives one file."""

import random
import struct
from pathlib import Path

import av

WIDTH, HEIGHT, RATE = 160, 90, 12
CHUNK = 2**20


def write_clip(
    path: Path, seed: int = 0, *, seconds: float = 1.0, size: int = 0, container: str = "mp4"
) -> Path:
    """Write an H.264 clip of drifting bars. An MP4 or MOV is padded with noise to `size` bytes."""
    chance = random.Random(seed)
    bars = b"".join(bytes([chance.randrange(16, 236)]) * 16 for _ in range(WIDTH // 16))
    tint = chance.randbytes(2)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w+b") as file:
        with av.open(file, "w", format=container, options={"fflags": "+bitexact"}) as output:
            stream = output.add_stream("h264", RATE, options={"preset": "ultrafast"})
            stream.width, stream.height, stream.thread_count = WIDTH, HEIGHT, 1
            for index in range(round(seconds * RATE)):
                output.mux(stream.encode(_frame(bars, tint, shift=index * 3 % WIDTH)))
            output.mux(stream.encode())
        missing = size - file.seek(0, 2) - 16
        if missing >= 0:
            file.write(struct.pack(">I4sQ", 1, b"free", missing + 16))
            for start in range(0, missing, CHUNK):
                file.write(chance.randbytes(min(CHUNK, missing - start)))
    return path


def _frame(bars: bytes, tint: bytes, shift: int) -> av.VideoFrame:
    frame = av.VideoFrame(WIDTH, HEIGHT, "yuv420p")
    luma, *chroma = frame.planes
    luma.update((bars[shift:] + bars[:shift]).ljust(luma.line_size) * luma.height)
    for plane, value in zip(chroma, tint, strict=True):
        plane.update(bytes([value]) * plane.buffer_size)
    return frame
