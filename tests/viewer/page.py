"""A stand-in for viser's page: it speaks the same protocol, and needs no browser."""

import io
import time

import msgspec
import numpy as np
import viser
import zstandard
from PIL import Image
from scipy.spatial.transform import Rotation
from websockets.sync.client import connect

from nsss.camera import Camera
from nsss.paths.framing import look_at

PATIENCE = 60  # seconds
CAMERA_FIELDS = {
    "SetCameraPositionMessage": ("position", "position"),
    "SetCameraLookAtMessage": ("look_at", "look_at"),
    "SetCameraUpDirectionMessage": ("up_direction", "position"),
    "SetCameraFovMessage": ("fov", "fov"),
}


class Page:
    """`idle` is called while it waits, for a test that has to draw in the same thread."""

    def __init__(self, url, size=(64, 48), idle=lambda: None, **options):
        self.socket = connect(
            url.replace("http", "ws"),
            subprotocols=[f"viser-v{viser.__version__}"],
            max_size=None,
            max_queue=None,
            proxy=None,
            **options,
        )
        self.size, self.idle = size, idle
        self.camera, self.controls, self.messages, self.frames = {"up_direction": (0, 0, 1)}, {}, [], []
        self.until(lambda: self.received("ReplayDoneMessage") and "fov" in self.camera)
        self.move()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    @property
    def picture(self):
        return np.asarray(Image.open(io.BytesIO(self.frames[-1]))).astype(int)

    def received(self, kind):
        return [message for message in self.messages if message["type"] == kind]

    def send(self, kind, **fields):
        self.socket.send(msgspec.msgpack.encode({"type": kind, **fields}))

    def move(self, **changes):
        self.camera |= changes
        place, target, up = (np.array(self.camera[key]) for key in ("position", "look_at", "up_direction"))
        rotation = look_at(Camera(1, 1, 1, 1, 0, 0), place, target, up).rotation
        wxyz = Rotation.from_matrix(rotation.T).as_quat(scalar_first=True).tolist()
        sizes = {"image_width": self.size[0], "image_height": self.size[1], "near": 0.01, "far": 1000.0}
        self.send("ViewerCameraMessage", wxyz=wxyz, **sizes, **self.camera)

    def orbit(self, angle):
        offset = np.subtract(self.camera["position"], self.camera["look_at"])
        turned = Rotation.from_rotvec([0, 0, angle]).apply(offset)
        self.move(position=(turned + self.camera["look_at"]).tolist())

    def set(self, label, value):
        self.until(lambda: label in self.controls)
        self.send("GuiUpdateMessage", uuid=self.controls[label]["uuid"], updates={"value": value})

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, "the viewer did not get there"
            self.idle()
            self.listen(0.01)

    def shows(self, expected, within=0.1):
        """Wait for a frame that differs from the picture by no more than that, on average."""

        def matches():
            return self.picture.shape == expected.shape and np.abs(self.picture - expected).mean() <= within

        self.until(lambda: self.frames and matches())

    def listen(self, seconds):
        deadline = time.monotonic() + seconds
        while True:
            try:
                packet = self.socket.recv(max(deadline - time.monotonic(), 0))
            except TimeoutError:
                return
            body = zstandard.decompress(packet[16 : 16 + int.from_bytes(packet[8:16], "little")])
            for message in msgspec.msgpack.decode(body)["messages"]:
                self._take(message)

    def _take(self, message):
        if message["type"] == "BackgroundImageMessage":
            self.frames += [message["rgb_data"]] if message["rgb_data"] else []
            return
        self.messages.append(message)
        if message["type"] in CAMERA_FIELDS:
            ours, theirs = CAMERA_FIELDS[message["type"]]
            self.camera[ours] = message[theirs]
        elif label := message.get("props", {}).get("label"):
            self.controls[label] = message
