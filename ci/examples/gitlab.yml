# Add to .gitlab-ci.yml, and set BACKLOT_GIT_URL to the repository that you got backlot from.
# The job must be able to create user namespaces: a shell runner, or a privileged Docker runner.
backlot:
  image: rust:1.95-bookworm
  variables:
    CARGO_INSTALL_ROOT: $CI_PROJECT_DIR/.backlot-install
  cache:
    key: backlot
    paths: [.backlot-install]
    when: always
  before_script:
    - cargo install --locked --git "$BACKLOT_GIT_URL" backlot
    - export PATH="$CARGO_INSTALL_ROOT/bin:$PATH"
    - backlot doctor
    # Install the program under test here: the sandbox reaches no package index.
  script:
    - backlot run --out backlot-results tests
  artifacts:
    when: always
    paths: [backlot-results]
    exclude: ["backlot-results/**/private/**/*"]
    reports:
      junit: backlot-results/junit.xml
