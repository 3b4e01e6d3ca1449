"""The server's page, and its videos, in headless Chromium."""

import io
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image

from mmsod import Predictor
from mmsod.inference.rendering import OPTIONS
from tests.helpers import create_disc, paint_mask, read_pixels, run_cli, save_image, save_with_orientation
from tests.serve.servers import IMAGE, encode_png, run_server

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
TWO_DISCS = encode_png(
    Image.fromarray(paint_mask(create_disc(across=0.25, radius=0.25) | create_disc(across=0.75, radius=0.17)))
)


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, server):
    page, errors, urls = browser.new_page(), [], []
    page.on("pageerror", errors.append)
    page.on("request", lambda request: urls.append(request.url.removeprefix("blob:")))
    page.goto(server.url)
    yield page
    page.close()
    assert not errors and all(
        url.startswith(("http://127.0.0.1:", "data:", "file:", "about:")) for url in urls
    )


def choose_file(page, content=IMAGE, name="a.png"):
    page.set_input_files("#file", dict(name=name, mimeType="image/png", buffer=content))


def download_file(page, selector="#download"):
    with page.expect_download() as download:
        page.click(selector)
    return download.value.suggested_filename, download.value.path()


def get_width(page, selector):
    expect(page.locator(selector)).to_be_visible()
    return page.locator(selector).bounding_box()["width"]


def test_dropped_images_download_singly_and_together(page):
    page.evaluate(
        """([names, bytes]) => {
            const dataTransfer = new DataTransfer();
            for (const name of names) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
            dispatchEvent(new DragEvent("drop", { dataTransfer }));
        }""",
        [["<b id=bold>é.png", "b.png", "b.jpg"], list(IMAGE)],
    )
    expect(page.locator("#summary")).to_have_text("3 of 3 done")
    assert page.inner_text("#name") == "<b id=bold>é.png" and not page.query_selector("#bold")
    page.locator("#queue button").nth(1).click()
    name, path = download_file(page)
    assert name == "b-cutout.png" and read_pixels(path)[60, 80].tolist() == [220, 40, 20, 255]
    with zipfile.ZipFile(download_file(page, "#download-all")[1]) as archive:
        assert archive.namelist() == ["<b id=bold>é-cutout.png", "b-cutout.png", "b-cutout-2.png"]
        assert archive.read("b-cutout-2.png") == path.read_bytes()
    page.click("#remove")
    expect(page.locator("#summary")).to_have_text("2 of 2 done")


def test_file_can_be_selected_again_and_then_moved(page, tmp_path):
    path = save_image(tmp_path / "a.png", paint_mask(create_disc()))
    for count in (1, 2):
        page.set_input_files("#file", path)
        expect(page.locator("#summary")).to_have_text(f"{count} of {count} done")
        assert page.input_value("#file") == ""
    path.unlink()
    for background, corner in (("white", [255] * 3), ("black", [0] * 3)):
        page.select_option("[name=background]", background)
        name, output = download_file(page)
        assert name == f"a-cutout-{background}.png" and read_pixels(output)[0, 0].tolist() == corner


@pytest.mark.parametrize(
    ("create_content", "expected"),
    [
        (lambda: encode_png(Image.new("RGB", (160, 120), (120, 120, 120))), "No subject was found"),
        (lambda: b"notes", "not an image, or it is damaged. Choose a JPEG, PNG"),
        (lambda: bytes(33 * 10**6), "This file has 33 MB. Save a copy of at most 32 MB"),
        (lambda: encode_png(Image.new("1", (9000, 9000))), "Resize it to at most 64 megapixels"),
    ],
    ids=["no subject", "not an image", "bytes", "pixels"],
)
def test_message_says_what_is_wrong(create_content, expected, page, tmp_path):
    (tmp_path / "a.png").write_bytes(create_content())
    page.select_option("[name=model]", "saliency-fast")
    page.set_input_files("#file", tmp_path / "a.png")
    expect(page.locator("#message")).to_contain_text(expected)


def test_retry_after_the_server_restarts(page, export, tmp_path):
    with run_server(tmp_path, export) as server:
        page.goto(server.url)
    choose_file(page)
    expect(page.locator("#message")).to_contain_text("The server cannot be reached")
    with run_server(tmp_path, export, port=str(server.port)):
        page.click("#retry")
        expect(page.locator("#summary")).to_have_text("1 of 1 done")


@pytest.mark.parametrize("name", ["a.heic", "a.tiff", "a.webp"])
def test_preview_is_upright(name, page, tmp_path):
    pytest.importorskip("pillow_heif").register_heif_opener()
    page.set_input_files("#file", save_with_orientation(tmp_path / name, paint_mask(create_disc()), 6))
    for selector in ("#original", "#result"):
        expect(page.locator(selector)).to_have_js_property("naturalWidth", 160)
        expect(page.locator(selector)).to_have_js_property("naturalHeight", 120)


def test_controls_match_the_result_after_going_back(page, server):
    page.select_option("[name=background]", "color")
    choose_file(page)
    expect(page.locator("#download")).to_be_visible()
    page.goto(f"{server.url}/health")
    page.go_back()
    background = page.input_value("[name=background]")
    assert page.is_visible("#color") == (background == "color")
    if not page.is_visible("#download"):
        choose_file(page)
    corner = read_pixels(download_file(page)[1])[0, 0].tolist()
    assert corner == ([0, 177, 64] if background else [0, 0, 0, 0])


def test_each_control_reaches_the_result(page, export):
    names = page.eval_on_selector_all("#options [name]", "fields => fields.map((field) => field.name)")
    assert {*names, "bounding_box"} == {*OPTIONS, "model", "output", "background", "format"}
    prediction, options = Predictor(export, throughput=True)(TWO_DISCS), dict(output="cutout")
    choose_file(page, TWO_DISCS)
    steps = [
        ("background", "blur", "blur"),
        ("blur_radius", "9", 9.0),
        ("feather_radius", "4", 4.0),
        ("threshold", "0.7", 0.7),
        ("largest_component", None, True),
        ("crop", None, True),
        ("margin", "0.2", 0.2),
        ("canvas_size", "100x80", (100, 80)),
        ("format", "jpg", "jpg"),
    ]
    file_names = set()
    for name, text, value in steps:
        control = page.locator(f"[name={name}]")
        if text is None:
            control.check()
        elif name in ("background", "format"):
            control.select_option(text)
        else:
            control.fill(text)
            control.blur()
        options[name] = value
        file_name, path = download_file(page)
        file_names.add(file_name)
        assert path.read_bytes() == prediction.encode(**options)
    assert len(file_names) == len(steps)
    page.select_option("[name=output]", "mask")
    page.select_option("[name=model]", "saliency-fast")
    assert download_file(page)[0].startswith("a-saliency-fast-mask-")


def test_drawn_box_keeps_one_subject(page):
    choose_file(page, TWO_DISCS)
    expect(page.locator("#download")).to_be_visible()
    page.click("#draw-box")
    page.locator("#original").scroll_into_view_if_needed()
    box = page.locator("#original").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 1)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] + 5, box["y"] + box["height"] + 5)
    page.mouse.up()
    expect(page.locator("#download")).to_have_attribute("download", "a-cutout-bounding80_0_160_120.png")
    assert read_pixels(download_file(page)[1])[60, [40, 120], 3].tolist() == [0, 255]
    page.click("#clear-box")
    assert read_pixels(download_file(page)[1])[60, [40, 120], 3].tolist() == [255, 255]


def test_panes_zoom_and_scroll_together(page):
    choose_file(page)
    expect(page.locator("#result")).to_have_js_property("naturalWidth", 160)
    width = get_width(page, "#result")
    page.fill("#zoom", "4")
    assert get_width(page, "#result") == get_width(page, "#original") == pytest.approx(4 * width, rel=0.05)
    page.wait_for_timeout(100)
    page.locator(".pane").first.evaluate("pane => pane.scrollTo(30, 0)")
    expect(page.locator(".pane").last).to_have_js_property("scrollLeft", 30)


def test_phone_width_dark_mode_and_keyboard(page):
    page.set_viewport_size(dict(width=375, height=700))
    page.emulate_media(color_scheme="dark")
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Tab")
        expect(page.locator("#file")).to_be_focused()
        page.keyboard.press("Space")
    chooser.value.set_files(dict(name="a.png", mimeType="image/png", buffer=IMAGE))
    assert get_width(page, "#result") > 320 and page.evaluate("document.documentElement.scrollWidth") == 375
    assert np.asarray(Image.open(io.BytesIO(page.screenshot())))[2, 2, :3].max() < 40
    with page.expect_download() as download:
        for _ in range(10):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.id") == "download":
                page.keyboard.press("Enter")
                break
    assert download.value.suggested_filename == "a-cutout.png"


def test_outdated_request_is_cancelled(page):
    page.route("**/predict?output=cutout&format=png", lambda route: None)
    with page.expect_request("**/predict?output=cutout&format=png"):
        choose_file(page)
    with page.expect_event("requestfailed") as failure:
        page.select_option("[name=background]", "white")
    assert failure.value.failure == "net::ERR_ABORTED"
    assert download_file(page)[0] == "a-cutout-white.png"


@pytest.mark.parametrize("format", ["mp4", "webm"])
def test_chromium_plays_a_result(format, page, export, tmp_path):
    first, *rest = (
        Image.fromarray(paint_mask(create_disc(across=across))) for across in np.linspace(0.3, 0.7, 5)
    )
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=100)
    run_cli(
        "predict",
        tmp_path / "a.gif",
        "--model",
        export,
        "--background",
        "white",
        "-o",
        tmp_path / f"a.{format}",
    )
    (tmp_path / "play.html").write_text(f"<video muted autoplay src=a.{format}></video>")
    page.goto((tmp_path / "play.html").as_uri())
    page.wait_for_function("document.querySelector('video').ended")
    assert page.eval_on_selector("video", "video => [video.videoWidth, video.duration]") == [
        160,
        pytest.approx(0.5, abs=0.01),
    ]
