# Fails a merge request that makes a model slower, and shows each model as a test.
# perf/build.sh builds a checkout, and perf/build.yaml runs what it built.
performance:
  image: python:3.12
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
    COMPARE_PERF: git+https://gitlab.example.com/YOUR-GROUP/compare-perf.git
  script:
    - pip install "$COMPARE_PERF"
    - compare-perf --repo . --ref "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --target HEAD
      --build-cmd "sh perf/build.sh" --config perf/build.yaml
      --accept perf/accept.yaml --max-time 300 -o compare-perf-run
  allow_failure:
    exit_codes: [4] # undecided but suspect: a warning
  artifacts:
    when: always
    paths: [compare-perf-run]
    reports:
      junit: compare-perf-run/junit.xml
