import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import tomli_w
from phantoms import make_patchwork

import napari_basins as nb
from napari_basins.core.pipeline.recipe import PARAMETERS
from napari_basins.io.recipes import deserialize_recipe, serialize_recipe

DOCS = Path(__file__).parents[1] / "docs"


def list_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", [page.name for page in sorted(DOCS.glob("*.md")) if list_code_blocks(page, "python")]
)
def test_the_python_examples_run(page, tmp_path):
    script = "\n".join(list_code_blocks(DOCS / page, "python"))
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0


@pytest.mark.parametrize("text", list_code_blocks(DOCS / "recipes.md", "toml"))
def test_the_recipes_run(text):
    result = nb.segment(
        make_patchwork(4, 0, color=True)[0], deserialize_recipe(tomllib.loads(text)), rgb=True
    )
    assert result.labels().max() == result.suggested


def test_the_table_of_parameters_is_current():
    defaults = serialize_recipe(nb.Recipe())
    page = (DOCS / "recipes.md").read_text("utf-8")
    for name, parameter in PARAMETERS.items():
        default = (
            tomli_w.dumps({"": defaults[name]})[5:]
            .translate(str.maketrans("", "", " \n"))
            .replace(",]", "]")
        )
        assert (
            f"| `{name}` | `{default}` | {parameter.describe_values()} | {parameter.help} |" in page
        )
