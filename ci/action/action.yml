name: backlot
description: Installs backlot, lets it create user namespaces, and runs scenarios.

inputs:
  paths:
    description: Scenario files and folders, one on each line. Empty only installs backlot, for later steps.
    default: .
  args:
    description: More arguments for `backlot run`, separated by spaces.
    default: ""
  out:
    description: The folder for the results.
    default: backlot-results
  artifact:
    description: The name under which the results are uploaded, without their private files. Empty uploads nothing.
    default: backlot-results
  binary:
    description: A backlot executable to install. By default it is built from the action's own commit, and cached.
    default: ""

runs:
  using: composite
  steps:
    - id: source
      if: inputs.binary == ''
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action.sh" fingerprint'
    - id: cache
      if: inputs.binary == ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/backlot
        key: backlot-${{ steps.source.outputs.fingerprint }}
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/action.sh" install'
      env:
        INPUT_BINARY: ${{ inputs.binary }}
    # Saved now, because a job whose scenarios fail would not save it at its end.
    - if: inputs.binary == '' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/backlot
        key: backlot-${{ steps.source.outputs.fingerprint }}
    - id: run
      if: inputs.paths != ''
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action.sh" run'
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_OUT: ${{ inputs.out }}
    - if: always() && steps.run.outcome != 'skipped' && inputs.artifact != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: |
          ${{ inputs.out }}
          !${{ inputs.out }}/**/private/**
