//! `BACKLOT_LOG`.

use crate::support::each_user;

#[test]
fn a_filter_chooses_areas_and_a_bad_one_is_refused() {
    each_user(|project| {
        let scenario = "[[step]]\nrun = 'true'";
        assert!(!project.scenario(scenario).passes().stderr.contains("backlot::"));
        let project = project.env("BACKLOT_LOG", "trace,journal=off");
        let log = project.scenario(scenario).passes().stderr.clone();
        assert!(log.contains("backlot::engine") && !log.contains("backlot::journal"), "{log}");
        project.env("BACKLOT_LOG", "hyper=trace").scenario(scenario).exits(2).says("BACKLOT_LOG");
    });
}
