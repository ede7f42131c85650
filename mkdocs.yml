site_name: acme_ext
site_dir: build/site
strict: true
use_directory_urls: false # So that the site opens from its folder.
hooks: [docs/hooks.py] # It adds the README, the changelog and the pages under api/.
exclude_docs: hooks.py
validation: { omitted_files: warn, anchors: warn, unrecognized_links: warn }

theme: { name: mkdocs, highlightjs: false } # It would load that from another host.
markdown_extensions: [toc: { permalink: true }]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            docstring_section_style: list
            show_bases: false
            show_if_no_docstring: true
            inherited_members: true
            merge_init_into_class: true
            docstring_options: { warnings: false }

nav:
  - index.md
  - Tutorials: [analyst.md, researcher.md, glossary.md]
  - Using it: [logs.md, policies.md, evaluating.md, training.md, rules.md, environments.md, formats.md, large_logs.md, onnx.md]
  - Research: [estimators.md, benchmark.md, learners.md, acme.md, saving.md, components.md, sweeps.md, scaling.md]
  - Background: [method.md, figures.md, development.md, changelog.md]
  - API: [api.md]
