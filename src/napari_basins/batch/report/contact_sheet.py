"""A self-contained HTML page with an overlay of each image, the unusual ones first."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from string.templatelib import Template

from .outliers import find_outliers
from .summary import ImageSummary

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Contact sheet</title>
<style>
:root { color-scheme: light dark; --alert: light-dark(#b3400a, #ffa566); }
body { font: 14px/1.4 system-ui, sans-serif; margin: 1.5rem; overflow-wrap: anywhere; }
section { display: grid; grid-template-columns: repeat(auto-fill, minmax(240px, 1fr)); gap: 1rem; }
figure { margin: 0; border: 2px solid #8884; border-radius: 6px; overflow: hidden; }
figure.unusual { border-color: var(--alert); }
img { display: block; width: 100%; aspect-ratio: 1; object-fit: contain; background: #111; }
figcaption { padding: .5rem .7rem; }
figcaption p { margin: .2rem 0 0; }
.reason { color: var(--alert); font-weight: 600; }
</style>
"""


def save_contact_sheet(
    summaries: Mapping[str, ImageSummary], failed_names: Sequence[str], path: Path
) -> None:
    """Write the page for `summaries`, which are by image name."""
    unusual_figures: list[str] = []
    other_figures: list[str] = []
    all_reasons = find_outliers(list(summaries.values()))
    for (name, summary), reasons in zip(summaries.items(), all_reasons, strict=True):
        figures = unusual_figures if reasons else other_figures
        figures.append(_render_figure(name, summary, reasons))
    counts = f"{len(summaries)} segmented, {len(unusual_figures)} unusual"
    parts = [_HEAD, "<h1>Contact sheet</h1>", f"<p>{counts}, {len(failed_names)} failed.</p>"]
    if failed_names:
        items = _render(t"<li>{name}</li>" for name in failed_names)
        parts.append(f"<h2>Failed, and absent from the tables</h2><ul>{items}</ul>")
    for title, figures in (("Unusual", unusual_figures), ("Typical", other_figures)):
        if figures:
            parts += [f"<h2>{title}</h2><section>", *figures, "</section>"]
    path.write_text("\n".join(parts), "utf-8")


def _render_figure(name: str, summary: ImageSummary, reasons: list[str]) -> str:
    css_class = "unusual" if reasons else "typical"
    return _render(
        [
            t'<figure class="{css_class}">',
            t'<img alt="Labels on {name}" src="data:image/jpeg;base64,{summary.thumbnail}">',
            t"<figcaption><b>{name}</b><p>{_describe_image(summary)}</p>",
            *(t'<p class="reason">{reason}</p>' for reason in reasons),
            t"</figcaption></figure>",
        ]
    )


def _describe_image(summary: ImageSummary) -> str:
    fractions = summary.get_class_fractions() or summary.get_fractions()
    phrases = [f"{title}\N{NO-BREAK SPACE}{fraction:.1%}" for title, fraction in fractions.items()]
    if (count := summary.get_magnitudes().get("Objects")) is not None:
        phrases.insert(0, f"Objects {count:,.0f}")
    if len(summary.rows) > 1:
        phrases.append(f"mean of {len(summary.rows)} frames")
    return " · ".join(phrases)


def _render(templates: Iterable[Template]) -> str:
    """Concatenate `templates` as HTML, with every interpolated value escaped."""
    return "".join(
        part if isinstance(part, str) else escape(str(part.value))
        for template in templates
        for part in template
    )
