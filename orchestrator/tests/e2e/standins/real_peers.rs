//! The stand-ins against the real programs, schemas and SDKs. The scenarios are in `fixtures/`.

use std::fs;
use std::path::Path;

use crate::support::{Project, tool};

fn passes(name: &str) {
    let tools = ["protocols/bin", "protocols-js/node_modules", "agents/bin"].map(tool);
    let [Some(python), Some(modules), Some(agents)] = tools else {
        return;
    };
    let project = Project::default().on_path(agents).on_path(python);
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/standins/fixtures");
    for entry in fs::read_dir(&fixtures).unwrap().map(Result::unwrap) {
        project.file(entry.file_name(), fs::read(entry.path()).unwrap());
    }
    project.file("rpc.py", include_str!("../../../../scenarios/standins/hosts/rpc.py"));
    project.file("members.json", include_str!("../../../../fakes/src/agents/members.json"));
    let scenario = fs::read_to_string(fixtures.join(format!("{name}.toml"))).unwrap();
    let modules = format!("from = {:?}", modules.to_str().unwrap());
    project.scenario(&scenario.replace("from = \"node_modules\"", &modules)).passes();
}

#[test]
fn codex_has_the_real_shapes_and_refusals_and_fits_the_real_schema() {
    passes("codex");
}

#[test]
fn opencode_has_the_real_shapes_and_refusals_and_fits_the_real_schema() {
    passes("opencode");
}

#[test]
fn the_acp_sdk_works_and_its_schema_holds() {
    passes("acp");
}

#[test]
fn both_mcp_sdks_work_on_both_transports_in_both_generations() {
    passes("mcp");
}

#[test]
fn both_mcp_sdks_read_resources_and_prompts_on_all_three_transports() {
    passes("catalogue");
}

#[test]
fn strict_knows_the_members_of_the_real_schemas() {
    passes("members");
}
