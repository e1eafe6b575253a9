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
    # In a merged-results pipeline HEAD holds the target branch's tip, so that tip is the ref.
    - base="${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"
    - compare-perf --repo . --ref "$base" --target HEAD
      --build-cmd "sh perf/build.sh" --config perf/build.yaml
      --accept perf/accept.yaml --max-time 300 -o compare-perf-run
  allow_failure:
    exit_codes: [4] # undecided but suspect: a warning
  artifacts:
    when: always
    paths: [compare-perf-run]
    reports:
      junit: compare-perf-run/junit.xml
