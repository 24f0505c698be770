"""What headless Chromium finds in a page."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

# The policy refuses, and so reports, every request that the page makes for anything outside itself.
PROBE = """
<meta http-equiv="Content-Security-Policy" content="default-src data: 'unsafe-inline' 'unsafe-eval'">
<script>
const seen = {requests: [], errors: []};
addEventListener("securitypolicyviolation", event => seen.requests.push(event.blockedURI));
addEventListener("error", event => seen.errors.push(event.message));
addEventListener("unhandledrejection", event => seen.errors.push(String(event.reason)));
console.error = (...parts) => seen.errors.push(parts.join(" "));
addEventListener("load", () => setTimeout(() => {
  const all = selector => [...document.querySelectorAll(selector)];
  const box = node => node.getBoundingClientRect();
  seen.images = all("img").map(image => Math.min(image.naturalWidth, box(image).width));
  seen.formulas = all("math[display=block]").map(formula => box(formula).height);
  seen.fractions = all("mfrac").map(({children: [top, bottom]}) => box(bottom).top - box(top).top);
  seen.overflow = document.documentElement.scrollWidth - document.documentElement.clientWidth;
  seen.clipped = all(".together").filter(part => part.scrollWidth > part.clientWidth).length;
  seen.text = document.body.innerText;
  document.body.dataset.seen = JSON.stringify(seen);
}, 500));
</script>
"""
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=900,900 --virtual-time-budget=5000 --dump-dom"
)


def visit(page, folder):
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH.")
    probed = folder / "probed.html"
    probed.write_text(page.read_text("utf-8").replace("<head>", f'<head><meta charset="utf-8">{PROBE}', 1), "utf-8")
    flags = FLAGS.split() + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *flags, f"--user-data-dir={folder / 'profile'}", probed.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180, check=True).stdout
    return json.loads(html.unescape(re.search(r'data-seen="([^"]*)"', dom)[1]))
