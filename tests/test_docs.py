import re

import torch

from mmsod.config import load_config
from mmsod.deploy.loading import build_model
from tests.helpers import ROOT, run_python
from tests.model_helpers import list_unreached_parameters


def test_examples_of_extending_mmsod(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)
    namespace, heads = {}, []
    for block in blocks:
        if not block.startswith("# config"):
            exec(block, namespace)
            continue
        (tmp_path / "example.py").write_text(block)
        model = build_model(load_config(tmp_path / "example.py").model)
        assert model.predict(torch.randn(1, 3, 67, 93))[0].seg_logits.shape == (67, 93)
        assert list_unreached_parameters(model) == []
        heads.append(type(model.decode_head).__name__)
    assert heads == ["ITSDHead", "UPerHead", "SumHead", "CPDHead"]


def test_links_between_pages_resolve():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("configs/*/README.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page}: {target}"


def test_api_page_is_current():
    """In another process, since tests register types of their own."""
    generated = run_python(
        "from tools.api_docs import format_api_page; print(format_api_page(), end='')", cwd=ROOT
    )
    assert generated == (ROOT / "docs/api.md").read_text(), "run python tools/api_docs.py"


def test_links_to_sections_resolve():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("configs/*/README.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text()):
            headings = re.findall(r"(?m)^#+ (.*)", (page.parent / target if target else page).read_text())
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert anchor in anchors, f"{page}: {target}#{anchor}"
