from html.parser import HTMLParser
from pathlib import Path

import pytest
import tifffile
from command_line import draw_disks, read_rows, render_labels, write_image

import napari_basins as nb

COMMAND = "segment in --out out --recipe nuclei --table"
CENTERS = [(16, 16), (16, 48), (16, 80), (46, 16), (46, 48), (46, 80)]


def write_nuclei(name, count):
    write_image(f"in/{name}.tif", render_labels(draw_disks(CENTERS[:count])))


def list_measured_images(path="out/measurements.csv"):
    return "".join(row["image"] for row in read_rows(path))


def parse_contact_sheet():
    """Return the tags and the texts of the page."""
    tags = []
    texts = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.handle_data = texts.append
    parser.feed(Path("out/contact_sheet.html").read_text("utf-8"))
    return tags, texts


def test_measurements_follow_resumed_and_partly_failed_runs(run):
    write_nuclei("a", 2)
    Path("in/b.tif").write_text("not a TIFF")
    write_nuclei("c", 3)
    assert run(COMMAND)[0] == 1
    assert list_measured_images() == "aaccc"
    assert "2 segmented, 0 unusual, 1 failed." in parse_contact_sheet()[1]

    write_nuclei("b", 1)
    run(COMMAND.replace("in", "in/b.tif", 1))
    expected = [{"image": n} | row for n in "abc" for row in read_rows(f"out/{n}_table.csv")]
    assert read_rows("out/measurements.csv") == expected

    Path("in/a.tif").unlink()
    write_nuclei("c", 4)
    assert run(COMMAND)[0] == 1
    assert list_measured_images() == "b"
    run(f"{COMMAND} --overwrite")
    assert list_measured_images() == "bcccc"


def test_tables_with_different_columns_are_aligned_by_name(run):
    pixels = render_labels(draw_disks(CENTERS[:1]))
    write_image("in/a.tif", pixels)
    write_image("in/b.tif", pixels, "YX", PhysicalSizeX=2, PhysicalSizeY=2)
    run(COMMAND)
    plain, calibrated = read_rows("out/measurements.csv")
    assert plain["area (µm²)"] == ""
    assert float(calibrated["area (µm²)"]) == 4 * int(calibrated["pixels"])


def test_a_foreign_file_keeps_its_name(run):
    write_nuclei("a", 2)
    Path("out").mkdir()
    Path("out/measurements.csv").write_text("mine")
    assert "measurements_2.csv" in run(f"{COMMAND} --overwrite")[1]
    assert Path("out/measurements.csv").read_text() == "mine"
    assert list_measured_images("out/measurements_2.csv") == "aa"


def test_summary_has_the_count_and_positive_fraction(run):
    write_nuclei("a", 4)
    write_image("in/empty.tif", render_labels(draw_disks([])) * 0)
    run(f"{COMMAND} --positive x=40")
    row, empty_row = read_rows("out/summary.csv")
    assert (row["count"], row["positive_count"], row["positive_fraction"]) == ("4", "2", "0.5")
    assert float(row["area_fraction"]) == (tifffile.imread("out/a_labels.tif") > 0).mean()
    assert (empty_row["count"], empty_row["positive_fraction"]) == ("0", "")


def test_thresholds_belong_to_the_table_only(run):
    write_nuclei("a", 4)
    assert "'typo'" in run(f"{COMMAND} --positive typo=40")[1]
    assert run(f"{COMMAND} --positive x=40")[0] == 0
    assert "other thresholds" in run(f"{COMMAND} --positive x=70")[1]


def test_a_class_that_an_image_lacks_has_the_fraction_zero(run):
    image = write_image("in/b.tif")
    write_image("in/a.tif", image * 0 + image.min())
    nb.segment(image).to_model(3).save("a.basins-model")
    run("segment in --out out --like a.basins-model --table")
    row = read_rows("out/summary.csv")[0]
    assert sorted(float(row[f"area_fraction_{label}"]) for label in (1, 2, 3)) == [0, 0, 1]


def test_names_stay_text_in_tables_and_page(run):
    image_name = '=1+1,"<b onload=x>&amp;'
    class_name = "@SUM(1)<script>é"
    image = write_image(f"in/{image_name}.tif")
    nb.segment(image).to_model(3, merges={3: 1}, names={1: class_name}).save("a.basins-model")
    status, output = run("segment in --out out --like a.basins-model --table")
    assert status == 0, output
    first_row = read_rows("out/measurements.csv")[0]
    assert (first_row["image"], first_row["name"]) == (f"'{image_name}", f"'{class_name}")
    (summary,) = read_rows("out/summary.csv")
    labels = tifffile.imread(f"out/{image_name}_labels.tif")
    assert summary["image"] == f"'{image_name}"
    assert float(summary[f"area_fraction_{class_name}"]) == pytest.approx((labels == 1).mean())
    assert float(summary["area_fraction_2"]) == pytest.approx((labels == 2).mean())
    tags, texts = parse_contact_sheet()
    assert ("script" in tags, tags.count("b")) == (False, 1)
    assert image_name in texts
    assert any(class_name in text for text in texts)


def test_the_contact_sheet_shows_an_unusual_image_first(run):
    for name, count in zip("abcde", [6, 5, 6, 1, 5], strict=True):
        write_nuclei(name, count)
    run(COMMAND)
    tags, texts = parse_contact_sheet()
    assert tags.count("img") == 5
    assert [text for text in texts if text in [*"abcde"]] == [*"dabce"]
    assert "Objects: 1; typically 5." in texts
