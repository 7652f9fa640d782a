//! What `backlot merge` makes of the runs' files.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::{FAILS, PASSES, read, read_json};
use crate::support::Project;

#[test]
fn a_merged_run_has_the_files_of_each_part_and_no_link() {
    let project = Project::default();
    project
        .file("a b.scenario.toml", PASSES)
        .file("a-b.scenario.toml", FAILS)
        .file("outside.txt", "not a result");
    project.backlot(&["run", "a b.scenario.toml", "--out", "one"]).passes();
    project.backlot(&["run", "a-b.scenario.toml", "--out", "two"]).exits(1);
    symlink(project.path("outside.txt"), project.path("one/a-b/evidence/link")).unwrap();

    project.backlot(&["merge", "one", "two", "--out", "all"]).exits(1).says("1 failed, 1 passed");

    let summary = read_json(project.path("all/summary.json"));
    for (index, printed) in ["fine\n", "wrong\n"].into_iter().enumerate() {
        let folder =
            project.path("all").join(summary["scenarios"][index]["folder"].as_str().unwrap());
        assert_eq!(read(folder.join("private/1-step.stdout")), printed);
        assert_eq!(folder.join("private").metadata().unwrap().permissions().mode() & 0o777, 0o700);
        assert!(!folder.join("evidence/link").exists());
    }
    assert_eq!(read(project.path("all/report.html")).matches("<h2>Timeline").count(), 2);
    project.backlot(&["merge", "one", "one", "--out", "twice"]).exits(2).says("is in both");
    project.backlot(&["merge", "one", "two", "--out", "two"]).exits(2).says("would replace");
}
