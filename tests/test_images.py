"""Frames on the wire, against the real service and the in-process planner."""

import io
import struct
import zlib

import numpy as np
import pytest
from conftest import STATE
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from test_protocol import INVALID, PRECONDITION, hello, refusal

from epcc.client import PlannerError, Session
from epcc.service.conversation import Conversation
from epcc.service.local import LocalLink
from epcc.service.stream import decode
from epcc.sim.pusht import PushT
from epcc.sim.pusht_camera import PushTCamera
from epcc.v1 import planner_pb2 as pb
from epcc.v1.arrays import pack, unpack
from epcc.v1.images import unpack_image

TASK = "pusht-pixels"
FRAME = PushTCamera().capture(STATE)
CAMERA = pb.Camera(key="pixels", width=96, height=96)


def saved(kind, pixels=FRAME, mode=None):
    file = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, kind, quality=95)
    return file.getvalue()


JPEG, PNG = saved("JPEG"), saved("PNG")


def image(encoding, data, order="RGB"):
    return pb.Image(encoding=f"ENCODING_{encoding}", colour_order=f"COLOUR_ORDER_{order}", data=data)


def query(*images, key="pixels"):
    arrays = {"observations": {"agent_pos": pack([STATE[:2]])}, "executed": pack([STATE[:2]])}
    return pb.PlanRequest(query=pb.Query(frames={key: pb.Frames(images=images)}, want_view=True, **arrays))


def huge_png():
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + PNG[24:29]
    return PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]


def huge_jpeg():
    size = JPEG.index(b"\xff\xc0") + 5
    return JPEG[:size] + struct.pack(">HH", 60_000, 60_000) + JPEG[size + 4 :]


def test_the_welcome_describes_the_camera(talk):
    [camera] = talk(hello(TASK)).welcome.task.cameras
    assert (camera.key, camera.width, camera.height) == ("pixels", 96, 96)
    assert [value.name for value in camera.values] == [f"pixels_object1_{part}" for part in ("x", "y", "angle")]


def test_every_encoding_and_colour_order_shows_the_same_scene(talk):
    swapped = np.ascontiguousarray(FRAME[..., ::-1])
    lossless = [
        image("RAW", FRAME.tobytes()),
        image("RAW", swapped.tobytes(), "BGR"),
        image("PNG", PNG),
        image("PNG", saved("PNG", swapped), "BGR"),
    ]
    *exact, lossy = (
        unpack(talk(hello(TASK), query(sent)).chunk.view.contour, "contour")[0]
        for sent in [*lossless, image("JPEG", JPEG)]
    )
    assert all(np.array_equal(values, exact[0]) for values in exact)
    np.testing.assert_allclose(lossy, exact[0], atol=0.2)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (query(image("JPEG", JPEG[:-300])), "corrupt or truncated JPEG"),
        (query(image("JPEG", JPEG[:900] + JPEG[1100:])), "corrupt or truncated JPEG"),
        (query(image("JPEG", PNG)), "corrupt or truncated JPEG"),
        (query(image("JPEG", b"")), "corrupt or truncated JPEG"),
        (query(image("PNG", PNG[:-100])), "corrupt or truncated PNG"),
        (query(image("PNG", PNG[:200] + bytes([PNG[200] ^ 1]) + PNG[201:])), "corrupt or truncated PNG"),
        (query(image("PNG", JPEG)), "corrupt or truncated PNG"),
        (query(image("PNG", huge_png())), "declares a size of 60000x60000; expected 96x96"),
        (query(image("JPEG", huge_jpeg())), "declares a size of 60000x60000; expected 96x96"),
        (query(image("PNG", PNG + bytes(100_000))), "a 96x96 PNG may have 59392"),
        (query(image("JPEG", saved("JPEG", mode="L"))), "channels 'Gray'; expected 3"),
        (query(image("JPEG", saved("JPEG", mode="CMYK"))), "channels 'CMYK'; expected 3"),
        (query(image("PNG", saved("PNG", mode="RGBA"))), "channels 'RGBA'; expected 3"),
        (query(image("RAW", bytes(96 * 96 * 4))), "expected 27648: 96x96 with 3 channels"),
        (query(image("RAW", FRAME.tobytes(), "UNSPECIFIED")), "does not declare its colour order"),
        (query(image("UNSPECIFIED", JPEG)), "has encoding 0"),
        (query(image("JPEG", JPEG), key="wrist"), "cameras ['wrist']; expected ['pixels']"),
        (query(), "has 0 images; expected 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_image_is_refused_with_the_cause(talk, request_, cause):
    code, message = refusal(talk, hello(TASK), request_)
    assert code == INVALID
    assert cause in message


@given(st.sampled_from([("JPEG", JPEG), ("PNG", PNG)]), st.integers(0, 700), st.binary(max_size=6), st.integers(0, 6))
def test_any_damage_gives_a_frame_of_the_right_size_or_a_refusal(file, at, inserted, removed):
    encoding, data = file
    try:
        assert (
            unpack_image(image(encoding, data[:at] + inserted + data[at + removed :]), CAMERA, "x").shape == FRAME.shape
        )
    except PlannerError as error:
        assert error.code == INVALID


def first_action(link, frame, **options):
    with Session(link, TASK, realtime=False, **options) as planner:
        planner.reset(0)
        return planner.act({"pixels": frame, "agent_pos": STATE[:2]}), planner.chunk


def test_the_client_resizes_and_reorders_what_the_camera_gives(new_link):
    large = np.asarray(Image.fromarray(FRAME).resize((640, 480), Image.Resampling.BICUBIC))
    given_as = [
        (FRAME, {}),
        (large, {}),
        (large[..., ::-1], {"colour_order": "bgr"}),
        (FRAME * 1.0, {"encoding": "png"}),
    ]
    first, *others = (
        unpack(first_action(new_link(), frame, view=True, **options)[1].view.contour, "contour")[0]
        for frame, options in given_as
    )
    np.testing.assert_allclose(others, [first] * 3, atol=0.25)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (FRAME[..., 0], r"shape \(96, 96\)"),
        (np.zeros((96, 96, 4), np.uint8), "3 colour channels"),
        (FRAME.transpose(2, 0, 1), "channels last"),
        (FRAME / 255, "expected uint8"),
        (None, r"shape \(\)"),
    ],
)
def test_the_client_refuses_what_is_not_a_frame(planners, frame, cause):
    with pytest.raises(PlannerError, match=cause):
        first_action(LocalLink(planners), frame)


@pytest.mark.parametrize(
    "frame",
    [
        np.zeros_like(FRAME),
        np.full_like(FRAME, 255),
        np.random.default_rng(0).integers(256, size=FRAME.shape, dtype=np.uint8),
        PushTCamera().capture(np.array([100, 150, 900, 900, 0.0])),
    ],
    ids=["black", "white", "noise", "no block"],
)
def test_the_robot_holds_while_the_camera_does_not_show_the_object_and_then_goes_on(new_link, frame):
    with Session(new_link(), TASK, realtime=False) as planner:
        for _ in range(3):
            np.testing.assert_array_equal(planner.act({"pixels": frame, "agent_pos": STATE[:2]}), STATE[:2])
            assert "does not show pixels_object1" in planner.chunk.hold_reason
        actions = [planner.act({"pixels": FRAME, "agent_pos": STATE[:2]}) for _ in range(4)]
        assert not planner.chunk.hold_reason
    assert np.linalg.norm(actions[-1] - STATE[:2]) > 10


def test_each_frame_is_sent_and_encoded_once(planners, monkeypatch):
    counts, see = [], planners["slippery-pusht-pixels"].see
    monkeypatch.setattr(
        planners["slippery-pusht-pixels"], "see", lambda frames: counts.append(len(frames["pixels"])) or see(frames)
    )
    environment = PushT(0.75, pixels=True)
    observation, _ = environment.reset(seed=0)
    with Session(LocalLink(planners), "slippery-pusht-pixels", realtime=False) as planner:
        for _ in range(21):
            observation = environment.step(planner.act(observation))[0]
    assert sum(counts) == 21


@given(st.lists(st.tuples(st.floats(0, 1), st.binary(max_size=4), st.integers(0, 4)), min_size=1, max_size=3))
def test_any_damage_to_a_request_gives_a_safe_chunk_or_a_refusal(planners, edits):
    first = query(image("PNG", PNG))
    conversation = Conversation(planners[TASK], hello(TASK).hello)
    first.query.resume.CopyFrom(conversation.answer(first.query).chunk.resume)
    first.query.step, first.query.want_view = 1, False
    data = first.SerializeToString()
    for place, inserted, removed in edits:
        at = int(place * 400) if place < 0.5 else len(data) - int((1 - place) * 100)  # mostly around the image
        data = data[:at] + inserted + data[at + removed :]
    try:
        chunk = conversation.answer(conversation.admit(decode(data))).chunk
    except PlannerError as error:
        assert error.code in (INVALID, PRECONDITION)
    else:
        assert (np.abs(unpack(chunk.actions, "actions") - 256) <= 256).all()
