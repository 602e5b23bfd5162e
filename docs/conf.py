"""The manual as a site. It is built with no network, so it links to no other project's pages."""

from starfold_gpu import __version__

project = "starfold_gpu"
release = __version__
copyright = "the starfold_gpu contributors"

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3  # so that a link to a section is the same as in plain Markdown
default_role = "py:obj"
autodoc_typehints = "none"  # the docstrings give the types in words
add_module_names = False
napoleon_custom_sections = [("Attributes", "params_style")]  # an entry may name several
napoleon_use_param = napoleon_use_rtype = False

html_theme = "furo"
html_title = f"{project} {release}"
html_copy_source = False
