//! The files that other programs read.

use serde_json::{Value, json};

use super::{EVENTFUL, FAILS, PASSES, read, result};
use crate::support::{Outcome, Project};

/// A scenario of each status but `error`.
pub(super) fn assortment(project: &Project) -> Outcome {
    let known = "[[known]]\nkind = 'step'\nissue = 'https://example.com/issues/7'\n";
    project.file("passes.scenario.toml", PASSES).file("eventful.scenario.toml", EVENTFUL);
    project.file("known.scenario.toml", format!("{FAILS}{known}"));
    project.file("fixed.scenario.toml", format!("{PASSES}{known}"));
    project.file("absent.scenario.toml", format!("[requires]\nenv = ['NOT_SET']\n{PASSES}"));
    let markup = "[[step]]\nrun = \"printf '</script><img src=x onerror=alert(1)>-->]]>&amp;\\\\001'\"\nstdout = 'right'\n";
    project.file("<b>markup & \"quotes\".scenario.toml", markup).run(&[])
}

#[test]
fn the_summary_fits_its_schema() {
    let project = Project::default();
    let mut summary = assortment(&project).summary;

    let schema =
        serde_json::from_str(&project.backlot(&["schema", "--summary"]).passes().stdout).unwrap();
    let schema = jsonschema::validator_for(&schema).unwrap();

    schema.validate(&summary).unwrap();
    schema
        .validate(&super::read_json(super::stored::first_release().join("summary.json")))
        .unwrap();
    summary["scenarios"][0]["added_later"] = true.into();
    schema.validate(&summary).unwrap();
    summary["scenarios"][0]["status"] = "fine".into();
    assert!(!schema.is_valid(&summary));
}

#[test]
fn an_xml_parser_reads_each_status_from_the_junit_file() {
    const PARSE: &str = "
import json, sys, xml.etree.ElementTree as xml
suite = xml.parse(sys.argv[1]).find('testsuite')
cases = {case.get('name'): [[part.tag, part.get('type')] for part in case] for case in suite.iter('testcase')}
print(json.dumps({'counts': [suite.get(key) for key in ('tests', 'failures', 'errors', 'skipped')], 'cases': cases, 'text': ''.join(suite.itertext())}))";
    let project = Project::default();
    let file = assortment(&project).out.unwrap().join("junit.xml");

    let parsed = Outcome::new(
        project.program("python3").args(["-c", PARSE]).arg(file).output().unwrap(),
        None,
    );

    let parsed: Value = serde_json::from_str(&parsed.passes().stdout).unwrap();
    assert_eq!(parsed["counts"], json!(["6", "3", "0", "2"]));
    let cases = &parsed["cases"];
    assert_eq!(cases["<b>markup & \"quotes\""], json!([["failure", "step"]]));
    assert_eq!(cases["fixed"], json!([["failure", "fixed"]]));
    assert_eq!(cases["absent"], json!([["skipped", "not_run"]]));
    assert_eq!(cases["known"], json!([["skipped", "known"]]));
    assert_eq!(cases["passes"], json!([]));
    let text = parsed["text"].as_str().unwrap();
    assert!(
        text.contains("]]>&amp;") && text.contains("rerun: backlot run eventful.scenario.toml"),
        "{text}"
    );
}

#[test]
fn the_har_file_holds_each_exchange() {
    let project = Project::default();
    let outcome = project.scenario(EVENTFUL);

    let har: Value = serde_json::from_str(&result(&outcome, "test/private/traffic.har")).unwrap();

    let [refused, answered] = har["log"]["entries"].as_array().unwrap().as_slice() else {
        panic!("{har:#}")
    };
    assert_eq!([&refused["response"]["status"], &answered["response"]["status"]], [503, 200]);
    let (request, content) = (&answered["request"], &answered["response"]["content"]);
    assert_eq!(request["url"], "https://api.openai.com/v1/chat/completions?note=a%20b");
    assert_eq!(request["queryString"], json!([{ "name": "note", "value": "a b" }]));
    assert_eq!(request["postData"]["mimeType"], "application/json");
    assert!(request["postData"]["text"].as_str().unwrap().contains("a private question"));
    assert!(content["text"].as_str().unwrap().contains("a private answer"));
    assert_eq!(content["size"], content["text"].as_str().unwrap().len());
    let started = |entry: &Value| {
        entry["startedDateTime"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap()
    };
    assert!(started(refused) < started(answered));
}

#[test]
fn github_gets_an_annotation_on_the_line_and_a_summary() {
    let project = Project::default();
    project
        .file("sub/a,b: 100%.scenario.toml", FAILS)
        .file("sub/good.scenario.toml", PASSES)
        .file("page.md", "earlier\n");
    let mut command = project.command();
    command.arg("run").current_dir(project.path("sub")).env("GITHUB_ACTIONS", "true");
    command
        .env("GITHUB_WORKSPACE", project.path(""))
        .env("GITHUB_STEP_SUMMARY", project.path("page.md"));

    let outcome = Outcome::new(command.output().unwrap(), None);

    let commands: Vec<_> = outcome.stdout.lines().filter(|line| line.starts_with("::")).collect();
    let start = "::error title=backlot%3A a%2Cb%3A 100%25,file=sub/a%2Cb%3A 100%25.scenario.toml,line=3,col=1,endColumn=17::step: ";
    assert!(
        matches!(commands[..], [only] if only.starts_with(start) && only.contains("%0Arerun: ")),
        "{outcome}"
    );
    let page = read(project.path("page.md"));
    assert!(
        page.starts_with("earlier\n### backlot: 1 failed, 1 passed\n")
            && page.contains("3 | stdout = 'right'"),
        "{page}"
    );
    assert!(!project.run(&[]).stdout.contains("::error"));
}
