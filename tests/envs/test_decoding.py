import io

import numpy as np
import pytest
from PIL import Image

from sparring_envs import ActionSpec, UnityObservationException
from sparring_envs.records import as_float
from sparring_envs.wire import schema
from sparring_envs.wire.decode import BehaviorDecoder
from sparring_envs.wire.package import Package

PIXELS = np.random.default_rng(0).integers(256, size=(6, 4, 5), dtype=np.uint8)


def png(planes, mode="RGB"):
    file = io.BytesIO()
    Image.fromarray(np.dstack(list(planes))).convert(mode).save(file, "PNG")
    return file.getvalue()


def compressed(channels, data, mapping=()):
    fields = {"compression_type": 1, "compressed_data": data, "compressed_channel_mapping": mapping}
    return {"shape": [channels, 4, 5], "dimension_properties": [1, 2, 2], **fields}


def raw(values, shape):
    return {"shape": shape, "dimension_properties": [1, 2, 2][: len(shape)], "float_data": {"data": values.ravel()}}


def decode(*observations, package="4.1.0", order="auto"):
    written = [schema.messages.AgentInfo(id=id, observations=[each]) for id, each in enumerate(observations)]
    infos = [schema.packed.AgentInfo.FromString(each.SerializeToString()) for each in written]
    return as_float(BehaviorDecoder("B", ActionSpec(1, ()), infos[0], Package(package), order).decode(infos).obs[0])


def test_one_batch_mixes_png_and_raw():
    found = decode(compressed(3, png(PIXELS[:3], "RGBA")), raw(PIXELS[3:] / 255, [3, 4, 5]))
    np.testing.assert_allclose(found, PIXELS.reshape(2, 3, 4, 5) / 255, atol=1e-7)


def test_a_mapping_averages_and_drops_planes():
    found = decode(compressed(2, png(PIXELS[:3]) + png(PIXELS[3:]), [1, 1, 1, -1, 0, -1]))
    np.testing.assert_allclose(found[0], np.stack((PIXELS[4], PIXELS[:3].mean(axis=0))) / 255, atol=1e-6)


@pytest.mark.parametrize(
    ("package", "order", "channels_last"),
    [
        ("3.0.0", "auto", True),
        ("4.0.0", "auto", True),
        ("4.0.0", "chw", False),
        ("4.1.0", "auto", False),
        ("4.1.0", "hwc", True),
    ],
)
def test_raw_images_come_out_channels_first(package, order, channels_last):
    sent = PIXELS.transpose(1, 2, 0) if channels_last else PIXELS
    np.testing.assert_array_equal(decode(raw(sent, [6, 4, 5]), package=package, order=order)[0], PIXELS)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (raw(np.zeros(59), [3, 4, 5]), "59 values"),
        (raw(np.zeros(60), [3, 5, 4]), r"\(3, 5, 4\).*\(3, 4, 5\)"),
        (compressed(3, png(PIXELS[:3, :2])), "2x5, not 4x5"),
        (compressed(3, png(PIXELS[:3])[:-20]), "cut short"),
        (compressed(3, b""), "cannot fill"),
    ],
)
def test_what_disagrees_with_the_spec_names_the_agent_and_sensor(second, message):
    with pytest.raises(UnityObservationException, match=f"'B', agent 1, sensor 0: .*{message}"):
        decode(raw(np.zeros(60), [3, 4, 5]), second)


@pytest.mark.parametrize(
    ("name", "frames", "mapping", "expected"),
    [
        ("GridSensor-OneHot", 1, [], 1),
        ("StackingSensor_size2_GridSensor-OneHot", 2, [0, 0, 0, 1, 1, 1], 1),
        ("CameraSensor", 1, [], 1 / 3),
    ],
)
def test_a_grid_with_one_tag_is_its_red_plane_and_a_camera_is_gray(name, frames, mapping, expected):
    red = np.zeros((3, 4, 5), np.uint8)
    red[0, 1, 2] = 255
    found = decode(compressed(frames, png(red) * frames, mapping) | {"name": name})
    assert found[0, :, 1, 2] == pytest.approx([expected] * frames) and np.count_nonzero(found) == frames
