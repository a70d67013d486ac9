"""Redraw report.png, the picture of the demo's report: `python docs/report_picture.py`.

It needs the extra `test`, and Chromium on the PATH, which `.ci/browser` installs.
"""

import io
import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from streamefs.cli.commands.demo import demo

PICTURE = Path(__file__).with_name("report.png")
WIDTH = 1120
MOST_BYTES = 250_000


def photograph(report: Path) -> Image.Image:
    """The page down to its second rule, with every incident folded."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": WIDTH, "height": 800}, device_scale_factor=1.5)
        page.goto(report.as_uri())
        rules = page.locator("#rules > .rule")
        page.evaluate("document.querySelectorAll('.incident').forEach((box) => (box.open = false))")
        bottom = rules.all()[:2][-1].evaluate("rule => rule.getBoundingClientRect().bottom")
        top = page.screenshot(full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": bottom + 6})
        return Image.open(io.BytesIO(top)).convert("RGB")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
        demo(out=Path(folder))
        image = photograph(Path(folder) / "report.html")
    image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(PICTURE, optimize=True)
    size = PICTURE.stat().st_size
    print(f"{PICTURE}: {image.width} × {image.height}, {size:,} bytes")
    if size > MOST_BYTES:
        sys.exit(f"That is over {MOST_BYTES:,} bytes. Show less, or lower the scale.")


if __name__ == "__main__":
    main()
