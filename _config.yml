title: Multilayer Perceptrons
project: mlpcourse
author: ""
copyright: ""

# The one setting to change when the course is published. With a URL, each chapter's first cell installs the
# package from it, and on GitHub each chapter gets a Colab button. Without, that cell asks for the wheel.
repository:
  url: ""
  branch: main

# The book shows the committed outputs. `python make.py sync` makes them, and nbval tests them.
execute:
  execute_notebooks: "off"

parse:
  myst_enable_extensions: [colon_fence, dollarmath]

latex:
  use_jupyterbook_latex: false

html:
  favicon: book/_static/favicon.svg

sphinx:
  recursive_update: true
  local_extensions:
    course: book/_ext
  config:
    include_patterns: ["book/*.md", "chapters/*.ipynb"]  # or Sphinx reads all of .venv
    # Jupyter Book's own list without Thebe, which throws an error on every page.
    extensions:
      - myst_nb
      - jupyter_book
      - sphinx_external_toc
      - sphinx_book_theme
      - sphinx_copybutton
      - sphinx_togglebutton
      - sphinx_design
      - sphinx_comments
      - sphinx-mathjax-offline
      - course
    language: en
    html_static_path: [book/_static]
    html_css_files: [course.css]
    html_js_files: [course.js]
    html_show_search_summary: false  # it fetches each page, which a book on the disk may not do
    html_show_copyright: false
    html_scaled_image_link: false  # course.js enlarges a figure, without leaving the page
    html_context: {default_mode: auto}  # light or dark, as the reader's system is
    html_theme_options:
      navbar_persistent: []  # or phones get no menu of chapters
      pygments_dark_style: github-dark
    myst_heading_anchors: 4
    nb_render_markdown_format: myst
    nb_merge_streams: true
    myst_heading_slug_func: tools.translation.passages.anchor
    suppress_warnings: [myst.domains, etoc.glob]  # a part of the book may have no chapter yet

    # The API reference
    default_role: code
    add_module_names: false
    autodoc_member_order: bysource
    autodoc_preserve_defaults: true
    autodoc_typehints: none
    napoleon_use_ivar: true
    strip_signature_backslash: true  # or `classes_` loses its underscore
    toc_object_entries_show_parents: hide
    nitpick_ignore_regex: [["py:.*", ".*"]]  # other libraries' types have no page here
