name: compare-perf
description: Compare two builds of an inference runtime, and fail on a proven regression.

inputs:
  ref:
    description: The build to compare against. A config file, a requirement, a wheel, a venv or a build folder. With build-cmd, a commit.
    required: true
  target:
    description: The build under test, likewise.
    required: true
  build-cmd:
    description: Shell that builds a commit in its own checkout. With it, ref and target are commits.
    default: ""
  repo:
    description: With build-cmd, the repository.
    default: .
  config:
    description: With build-cmd, the config that runs a built commit. Default is its wheel or build folder.
    default: ""
  models:
    description: Model sources, one a line. Default is the configs' models.
    default: ""
  accept:
    description: A file of known regressions that do not fail the run.
    default: ""
  args:
    description: More options, separated by spaces. They are not read by a shell.
    default: ""
  output-dir:
    description: The run's folder.
    default: compare-perf-run
  artifact:
    description: The name to upload the run's folder under. Empty uploads nothing.
    default: compare-perf

outputs:
  exit-code:
    description: 0 no regression, 1 regressed, 2 wrong usage, 3 not all measured, 4 suspect.
    value: ${{ steps.compare.outputs.exit-code }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    - name: Install compare-perf
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # That Python finds its own library only where GitHub's own runners put it.
        if ! "$PYTHON" -c 'import ssl' 2>/dev/null; then
          export LD_LIBRARY_PATH="$(dirname "$PYTHON")/../lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        fi
        "$PYTHON" -m venv "$RUNNER_TEMP/compare-perf"
        bin="$RUNNER_TEMP/compare-perf/bin"
        if [ ! -d "$bin" ]; then bin="$RUNNER_TEMP/compare-perf/Scripts"; fi
        "$bin/python" -m pip install --quiet "$GITHUB_ACTION_PATH"

    - id: compare
      name: Compare
      shell: bash
      env:
        REF: ${{ inputs.ref }}
        TARGET: ${{ inputs.target }}
        BUILD_CMD: ${{ inputs.build-cmd }}
        REPO: ${{ inputs.repo }}
        CONFIG: ${{ inputs.config }}
        MODELS: ${{ inputs.models }}
        ACCEPT: ${{ inputs.accept }}
        ARGS: ${{ inputs.args }}
        OUTPUT_DIR: ${{ inputs.output-dir }}
      run: |
        words=(--ref "$REF" --target "$TARGET" --output-dir "$OUTPUT_DIR")
        if [ -n "$BUILD_CMD" ]; then words+=(--repo "$REPO" --build-cmd "$BUILD_CMD"); fi
        if [ -n "$CONFIG" ]; then words+=(--config "$CONFIG"); fi
        while IFS= read -r model; do
          if [ -n "$model" ]; then words+=(--models "$model"); fi
        done <<< "$MODELS"
        if [ -n "$ACCEPT" ]; then words+=(--accept "$ACCEPT"); fi
        read -r -d '' -a more <<< "$ARGS" || true
        bin="$RUNNER_TEMP/compare-perf/bin"
        if [ ! -d "$bin" ]; then bin="$RUNNER_TEMP/compare-perf/Scripts"; fi
        if ! "$bin/python" -c 'import ssl' 2>/dev/null; then
          lib="$(dirname "$(readlink -f "$bin/python")")/../lib"
          export LD_LIBRARY_PATH="$lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        fi
        status=0
        "$bin/compare-perf" "${words[@]}" "${more[@]}" || status=$?
        echo "exit-code=$status" >> "$GITHUB_OUTPUT"
        exit "$status"

    - if: ${{ always() && inputs.artifact != '' }}
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact }}
        path: ${{ inputs.output-dir }}
