"""The manual's links lead somewhere, and the variables that it names exist."""

import re
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
PAGES = [
    page
    for pattern in ("*.md", "docs/*.md", "examples/*.md", "roles/*/README.md")
    for page in sorted(CHECKOUT.glob(pattern))
]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
# A fact that the user's tasks set, and the manual's example of a typing error.
NOT_IN_A_ROLE = {"maintain_needed", "maintain_actoin"}


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^) ]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []


@each_page
def test_every_variable_that_it_names_exists(page):
    specs = "".join(file.read_text() for file in CHECKOUT.glob("roles/*/meta/argument_specs.yml"))
    known = {*re.findall(r"^ +(\w+):$", specs, flags=re.MULTILINE), "maintain_hosts", *NOT_IN_A_ROLE}
    named = re.findall(r"\b(?:maintain|upgrade)_[a-z_]*[a-z]\b", page.read_text())
    # The agent's switch in upgrade_auto_rollback.
    assert set(named) - known - {"upgrade_completion"} == set()
