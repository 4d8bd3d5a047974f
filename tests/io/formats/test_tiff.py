"""TIFF calibration, slides, lazy reading and incomplete files."""

import io
import pickle
import re
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image

import napari_basins as nb
from napari_basins.io.discovery import group_files
from napari_basins.io.formats import lazy

VOLUME = np.random.default_rng(0).integers(0, 255, (6, 32, 48), np.uint8)


@pytest.mark.parametrize(
    ("resolution", "unit", "expected"),
    [(300, "inch", (1, None)), (50800, "inch", (0.5, "µm")), (40000, "centimeter", (0.25, "µm"))],
)
def test_resolution_is_a_calibration_unless_it_is_for_print(tmp_path, resolution, unit, expected):
    tifffile.imwrite(
        tmp_path / "a.tif", VOLUME[0], resolution=[resolution] * 2, resolutionunit=unit
    )
    image = nb.read(tmp_path / "a.tif")
    assert (image.spacing[0], image.unit) == expected


def test_channel_names(tmp_path):
    names = ("DAPI", "GFP")
    tifffile.imwrite(
        tmp_path / "a.ome.tif", VOLUME[:2], metadata={"axes": "CYX", "Channel": {"Name": names}}
    )
    tifffile.imwrite(tmp_path / "b.tif", VOLUME[:2], imagej=True, metadata={"Labels": names})
    assert nb.read(tmp_path / "a.ome.tif").channel_names == names
    assert nb.read(tmp_path / "b.tif").channel_names == names


def test_a_large_slide_is_lazy_and_independent_of_the_working_directory(tmp_path, monkeypatch):
    pixels = np.dstack(VOLUME[:3])
    description = "Aperio Image Library v12\r\n48x32|MPP = 0.5"
    options = {"description": description, "metadata": None, "photometric": "rgb"}
    with tifffile.TiffWriter(tmp_path / "a.svs") as writer:
        writer.write(pixels, tile=(16, 16), **options)
        writer.write(pixels[::8, ::8], **options)  # the thumbnail
        writer.write(pixels[::2, ::2], tile=(16, 16), **options)
    monkeypatch.setattr(lazy, "LARGE_BYTES", 100)
    monkeypatch.chdir(tmp_path)
    image = nb.read("a.svs")
    monkeypatch.chdir(tmp_path.parent)
    assert (image.spacing, image.unit, image.series) == ((0.5, 0.5), "µm", None)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(image.data))[3:, 5].compute(), pixels[3:, 5]
    )
    np.testing.assert_array_equal(image.coarser[0].compute(), pixels[::2, ::2])


def write_ndpi(path, planes):
    """Write (pixels, magnification, depth) planes as JPEG strips with restart markers."""
    content = bytearray(b"II*\0" + bytes(8))
    link_offset = 4
    for pixels, magnification, depth in planes:
        buffer = io.BytesIO()
        Image.fromarray(pixels).save(buffer, "jpeg", subsampling=0, restart_marker_blocks=2)
        stream = buffer.getvalue()
        starts = [stream.index(b"\xff\xda") + 14]
        starts += [match.end() for match in re.finditer(b"\xff[\xd0-\xd7]", stream)]
        height, width, _ = pixels.shape
        longs = {256: width, 257: height, 259: 7, 262: 6, 273: len(content), 277: 3, 278: height}
        longs |= {279: len(stream), 296: 3, 65420: 1, 65424: depth}
        content += stream + bytes(len(stream) % 2)
        entries = [(code, 4, 1, struct.pack("<I", value)) for code, value in longs.items()]
        entries.append((65421, 11, 1, struct.pack("<f", magnification)))
        for code, kind, count, value in [
            (258, 3, 3, struct.pack("<3H", 8, 8, 8)),
            (271, 2, 10, b"Hamamatsu\0"),
            *((code, 5, 1, struct.pack("<2I", 20000, 1)) for code in (282, 283)),
            (65426, 4, len(starts), struct.pack(f"<{len(starts)}I", *starts)),
        ]:
            entries.append((code, kind, count, struct.pack("<I", len(content))))
            content += value
        struct.pack_into("<Q", content, link_offset, len(content))
        content += struct.pack("<H", len(entries))
        content += b"".join(struct.pack("<HHI4s", *entry) for entry in sorted(entries))
        link_offset = len(content)
        content += bytes(8 + 4 * len(entries))  # the next IFD, and each value's high bytes
    path.write_bytes(content)


@pytest.mark.parametrize("large_bytes", [100, lazy.LARGE_BYTES])
def test_an_ndpi_focal_stack_is_one_series(tmp_path, monkeypatch, large_bytes):
    monkeypatch.setattr(lazy, "LARGE_BYTES", large_bytes)
    planes = np.full((2, 64, 128, 3), (200, 100, 50), np.uint8)
    planes[1, :, 64:] = 30
    pages = [(planes[z, ::n, ::n], 20 / n, 1500 * z) for n in (1, 4) for z in (0, 1)]
    write_ndpi(tmp_path / "a.ndpi", [*pages, (planes[0, :16, :48], -1, 0)])
    image = nb.read(tmp_path / "a.ndpi")
    assert (image.axes, image.spacing, image.unit) == ("ZYXS", (1.5, 0.5, 0.5), "µm")
    assert isinstance(image.data, np.ndarray) == (large_bytes > 100)
    np.testing.assert_allclose(image.data, planes, atol=3)


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True},
        {"imagej": True, "truncate": True},
        {"truncate": True},
        {"tile": (16, 16)},
        {"metadata": None},
        {"bigtiff": True},
    ],
    ids=str,
)
def test_a_truncated_stack_is_refused(tmp_path, options):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, VOLUME, **options)
    np.testing.assert_array_equal(nb.read(path).data, VOLUME)
    content = path.read_bytes()
    for length in range(300, VOLUME.nbytes, 700):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="truncated"):
            nb.read(path)


def test_an_ome_tiff_set_is_one_image_and_needs_all_its_files(tmp_path):
    paths = [tmp_path / f"z{index}.ome.tif" for index in range(2)]
    planes = "".join(
        f'<TiffData FirstZ="{i}"><UUID FileName="{path.name}">urn:uuid:{i}</UUID></TiffData>'
        for i, path in enumerate(paths)
    )
    for index, path in enumerate(paths):
        xml = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{index}"><Image><Pixels Type="uint8" '
            'DimensionOrder="XYZCT" SizeX="48" SizeY="32" SizeZ="2" SizeC="1" SizeT="1">'
            f"{planes}</Pixels></Image></OME>"
        )
        tifffile.imwrite(path, VOLUME[index], description=xml, metadata=None)
    assert group_files(paths, stack_slices=True) == [(paths[0],)]
    np.testing.assert_array_equal(nb.read(tmp_path).data, VOLUME[:2])
    paths[1].unlink()
    with pytest.raises(ValueError, match="1 of its 2 planes are missing"):
        nb.read(paths[0])


def test_each_position_of_an_ome_tiff_set_comes_from_its_own_file(tmp_path):
    images = "".join(
        f'<Image Name="P{index}"><Pixels Type="uint8" DimensionOrder="XYZCT" SizeX="48" '
        f'SizeY="32" SizeZ="1" SizeC="1" SizeT="1" PhysicalSizeX="{index + 1}"><TiffData>'
        f'<UUID FileName="{index}.ome.tif">urn:uuid:{index}</UUID></TiffData></Pixels></Image>'
        for index in range(3)
    )
    for index in (0, 2):
        xml = f'<?xml version="1.0"?><OME UUID="urn:uuid:{index}">{images}</OME>'
        path = tmp_path / f"{index}.ome.tif"
        tifffile.imwrite(path, VOLUME[index], description=xml, metadata=None)
    assert [series.name for series in nb.list_series(path)] == ["s0_P0", "s1_P2", "s2_P1"]
    for series, index in enumerate((0, 2)):
        image = nb.read(path, series)
        np.testing.assert_array_equal(image.data, VOLUME[index])
        assert image.spacing == (1, index + 1)
    with pytest.raises(ValueError, match=r"1\.ome\.tif of its OME-TIFF set is missing"):
        nb.read(path, 2)
