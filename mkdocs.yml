site_name: fairstream-eval
site_description: Tells whether a stream learner is fair throughout a drifting stream
theme: readthedocs

nav:
  - index.md
  - Learners:
      - check-a-learner.md
      - learners.md
      - scenarios.md
      - baselines.md
      - conformance.md
  - Papers:
      - experiments.md
      - benchmark.md
      - reproduction.md
  - Logs:
      - logs.md
      - subgroups.md
      - monitoring.md
  - Reference:
      - reports.md
      - settings.md
      - scores.md
      - processes.md
      - cache.md
      - api.md
  - Method:
      - statistics-probes.md
      - statistics.md
      - performance.md
      - library-conformance.md
      - architecture.md

validation:
  omitted_files: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false
            separate_signature: true
            filters: ["!^_"]

# These two let a fence carry the exit status that the tests expect of it.
markdown_extensions:
  - attr_list
  - pymdownx.superfences
