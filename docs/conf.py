"""Sphinx's settings for `make docs`.

The source folder is the repository's root, so the links between the README, the manual and the
model card are the same on the site as in a clone.
"""

import re
from importlib.metadata import version as installed_version

from pygments.lexers import TextLexer

project = "napari-mosaic"
release = installed_version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "training/README.md", "src/**/*.md"]
exclude_patterns = [".*", "build", "dist", "tests"]

myst_heading_anchors = 3
highlight_language = "none"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_copy_source = False
html_show_copyright = False


def add_navigation(app, page, source):
    """The sidebar follows the README's table of pages. Pages that it lacks come last."""
    if page == root_doc:
        listed = re.findall(r"^\| \[.+?\]\((.+?)\.md\)", source[0], re.MULTILINE)
        others = sorted(app.env.found_docs - {root_doc, *listed})
        source[0] += "\n".join(["\n```{toctree}", ":hidden:", *listed, *others, "```"])


def setup(app):
    app.connect("source-read", add_navigation)
    app.add_lexer("csv", TextLexer)
