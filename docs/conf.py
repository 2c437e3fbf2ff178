"""Sphinx's settings. Its source folder is the repository, so pages link as they do in a clone."""

project = "nearkin"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**", "examples/README.md"]
myst_heading_anchors = 3
default_role = "code"
html_theme = "furo"
html_title = project

autodoc_member_order = "groupwise"
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented_params"
napoleon_google_docstring = False


def _is_not_ours(app, what, name, member, skip, options):
    """What a class inherits from scikit-learn or from tuple is described there."""
    member = getattr(member, "fget", member)
    is_field = "Alias for field" in (member.__doc__ or "")
    is_ours = (getattr(member, "__module__", None) or "").startswith("nearkin")
    return skip or (what == "class" and (is_field or not is_ours))


def setup(app):
    app.connect("autodoc-skip-member", _is_not_ours)
