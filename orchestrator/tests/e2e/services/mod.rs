//! Any HTTP service, with real clients: routes, the proxy, `forward`, moto and a browser.
//!
//! Each file in `cases/` passes, and pins with `[[known]]` what must be a finding.

use std::path::Path;

use crate::support::{Outcome, Project, each_user, missing, tool};

fn with_clients() -> Option<Project> {
    let project = Project::default().on_path(tool("services/bin")?);
    project.copy_examples().copy_in("tests/e2e/services/cases", "cases");
    Some(project)
}

fn run(file: &str) -> Option<Outcome> {
    let outcome = with_clients()?.run(&["--timeout", "5m", &format!("{file}.scenario.toml")]);
    outcome.passes();
    Some(outcome)
}

macro_rules! scenarios {
    ($($test:ident => $file:literal,)*) => {$(
        #[test]
        fn $test() {
            run($file);
        }
    )*};
}

scenarios! {
    a_host_with_a_port_answers_there_and_nowhere_else => "cases/ports",
    routes_send_repeated_headers_bytes_trailers_and_challenges => "cases/routes",
    a_websocket_script_is_played_checked_and_faulted => "cases/socket-script",
    a_proxy_leads_on_to_the_fakes_and_hides_nothing => "cases/proxy",
    forward_carries_websocket_and_connect => "cases/forward",
    what_a_server_issues_is_traced => "cases/issues",
    a_grpc_client_streams_over_tls_and_sees_a_reset => "scenarios/services/grpc",
    every_kind_of_grpc_call_is_carried_observed_and_faulted => "cases/grpc",
    the_aws_cli_copies_to_moto_with_no_endpoint_set => "scenarios/services/aws",
    the_session_keys_of_sts_are_traced => "cases/aws",
    openapi_takes_what_real_specs_say_and_names_an_invalid_schema => "cases/openapi",
}

#[test]
fn chromium_trusts_the_sandbox_and_refuses_a_bad_certificate() {
    if !Path::new("/usr/bin/chromium").exists() {
        return missing("chromium is not installed; run ci/test");
    }
    run("cases/browser");
    let project = Project::of(crate::support::User::Ordinary);
    let scenario = "scenarios/services/browser.scenario.toml";
    let browse = ["chromium", "--headless", "--dump-dom", "https://shop.example.com/"];
    let exec = [&["exec", "--use", scenario, "--"], &browse[..]].concat();
    project.copy_examples().backlot(&exec).passes().says("42 teapots in stock");

    // As in the headless shell, which reads no policy.
    let without_policy = r#"
        use = ["scenarios/services/browser.scenario.toml"]
        files."/etc/chromium/policies/managed/backlot.json" = "{}"
        [[step]]
        run = ["chromium", "--headless", "--dump-dom", "https://shop.example.com/"]
        stdout = "42 teapots in stock"
    "#;
    project.scenario(without_policy).passes();
}

#[test]
fn a_file_is_served_from_the_scenarios_folder_to_any_user() {
    each_user(|project| {
        project.file("site/logo.png", b"\x89PNG\0\xff").file(
            "site/it.scenario.toml",
            r#"
            fake.site = { kind = "http", listen = 8000, routes = [{ body = { from = "logo.png" } }] }
            [[step]]
            run = "curl -s -w '%{content_type} ' -o got localhost:8000; base64 got"
            stdout = "image/png iVBORwD/"
            "#,
        );
        project.run(&["site"]).passes();
    });
}

#[test]
fn each_mistake_is_refused_with_its_line() {
    let project = Project::default();
    for line in include_str!("mistakes.txt").lines() {
        let (keys, complaint) = line.split_once(" => ").unwrap();
        let text = format!("[[step]]\nrun = 'true'\n[fake]\nit = {{ {keys} }}\n");
        let outcome =
            project.file("bad.scenario.toml", text).backlot(&["check", "bad.scenario.toml"]);
        outcome.exits(2).says(complaint).says("bad.scenario.toml:4:");
    }
}
