"""The site: the README, the manual, and a reference from the docstrings. See `nox -s docs`.

Sphinx's source folder is the project's root, so that links between pages work as on GitHub.
"""

import sys
from importlib import metadata
from pathlib import Path

import django
from django.conf import settings

sys.path.append(str(Path(__file__).parent))

# chainsched.django reads the settings when it is imported.
settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "none"}})
django.setup()

project = "chainsched"
release = metadata.version(project)
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinxcontrib.mermaid", "site_hooks"]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/api/*.rst"]
exclude_patterns = [".*", "build"]
nitpicky = True
smartquotes = False
highlight_language = "text"

myst_heading_anchors = 6
myst_fence_as_directive = ["mermaid"]
mermaid_height = "auto"
mermaid_fullscreen = False

autodoc_member_order = "bysource"
add_module_names = False
python_use_unqualified_type_names = True
python_display_short_literal_types = True
maximum_signature_line_length = 88
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = html_copy_source = False
html_extra_path = ["index.html"]
html_static_path = html_css_files = ["site.css"]
