//! `report.html` in a real browser.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::formats::assortment;
use crate::support::{Outcome, Project, missing, tool};

const CHROMIUM: &str = "/usr/bin/chromium";

/// Adds passing scenarios that share the files of a real one.
fn grow(summary: &mut Value, to: usize) {
    let scenarios = summary["scenarios"].as_array_mut().unwrap();
    let model = scenarios.iter().find(|it| it["name"] == "passes").unwrap().clone();
    for number in scenarios.len()..to {
        let mut copy = model.clone();
        copy["name"] = format!("many/{number:04}").into();
        copy["description"] = "--><img src=x>".into();
        scenarios.push(copy);
    }
    scenarios[4321]["folder"] = Value::Null;
    let cell = |outcome, defect, scenario| json!({ "outcome": outcome, "defect": defect, "scenario": scenario });
    let cells =
        [cell("leaks", true, "eventful"), cell("recovers", false, "many/4321"), Value::Null];
    summary["sweep"] = json!({ "faults": ["reset", "stall", "full"], "points": [{ "point": "request 1", "cells": cells }] });
}

#[test]
fn the_page_works_offline_by_keyboard_in_both_themes_and_with_5000_scenarios() {
    let Some(python) = tool("browser/bin/python") else {
        return;
    };
    if !Path::new(CHROMIUM).exists() {
        return missing("Chromium is not installed; run ci/test");
    }
    let project = Project::default();
    let Outcome { out, mut summary, .. } = assortment(&project);
    let out = out.unwrap();
    grow(&mut summary, 5000);
    fs::write(out.join("summary.json"), summary.to_string()).unwrap();
    let large = project.backlot(&["report", out.to_str().unwrap(), "--format", "html"]);
    fs::write(out.join("large.html"), &large.passes().stdout).unwrap();

    let mut command = project.program(python);
    command.args(["-c", include_str!("page.py"), CHROMIUM]).arg(&out);
    // To look at the page, set this to a folder.
    command.args(std::env::var_os("BACKLOT_TEST_SCREENSHOTS"));

    Outcome::new(command.output().unwrap(), None).passes().says("checked");
}
