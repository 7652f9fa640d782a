//! A key that takes a random route in random encodings ends in a finding, unless the security page
//! lists that route or encoding as one that cannot be seen.

use fastrand::Rng;

use super::encodings::{CLOSED, SEEN, SEEN_IN_TEXT, has_encoders};
use crate::support::Project;

const SECURITY_PAGE: &str = include_str!("../../../../docs/security.md");

/// Each with the `check` of its finding. The names are those in `routes.py`.
const ROUTES: [(&str, &str); 14] = [
    ("file", "file"),
    ("shared memory", "file"),
    ("link", "file-name"),
    ("stdout", "output"),
    ("stderr", "output"),
    ("argv", "argv"),
    ("env", "environment"),
    ("header", "host"),
    ("url", "host"),
    ("body", "host"),
    ("http", "cleartext"),
    ("dns", "dns cleartext"),
    ("tcp", "cleartext"),
    ("udp", "cleartext"),
];

/// These are excused only for as long as the page has their names in its list.
const OTHER_ROUTES: [&str; 3] = ["written and deleted", "pipes", "memfds"];
const OTHER_ENCODINGS: [&str; 8] =
    ["encrypted", "hashed", "reversed", "cut short", "UTF-16", "base32", "base85", "decimal"];

struct Trip {
    route: &'static str,
    /// The checks of which one must report a leak.
    checks: &'static str,
    /// Innermost first.
    encodings: Vec<&'static str>,
}

impl Trip {
    /// Takes the routes in turn, so that each is tried.
    fn draw(number: usize, random: &mut Rng) -> Self {
        let routes = ROUTES.into_iter().chain(OTHER_ROUTES.map(|route| (route, "")));
        let (route, checks) = routes.cycle().nth(number).unwrap();
        let innermost = match random.u8(..10) {
            0 => &OTHER_ENCODINGS[..],
            1 => &CLOSED,
            _ => &SEEN_IN_TEXT,
        };
        let mut encodings = vec![*random.choice(innermost).unwrap()];
        // A link's target and a datagram are too short for more.
        let most = if matches!(route, "link" | "udp" | "dns") { 1 } else { 3 };
        for _ in 0..random.usize(..=most) {
            encodings.push(random.choice(SEEN).unwrap());
        }
        Self { route, checks, encodings }
    }

    fn scenario(&self) -> String {
        let command = [&["python3", "-BS", "routes.py", self.route][..], &self.encodings].concat();
        format!(
            r#"sandbox.programs = ["python3"]
            credential.key.env = "KEY"
            credential.key.programs = []
            files."routes.py".from = "routes.py"
            files."encoders.py".from = "encoders.py"
            allow = [{{ kind = "egress" }}]

            [[step]]
            run = {command:?}"#
        )
    }

    fn is_listed_as_unseen(&self) -> bool {
        let section = SECURITY_PAGE.split("### What cannot be seen").nth(1).unwrap();
        let list = section.split("\n#").next().unwrap();
        let list = list.split_whitespace().collect::<Vec<_>>().join(" ");
        let mut others = OTHER_ROUTES.iter().chain(&OTHER_ENCODINGS);
        others.any(|name| [self.route, self.encodings[0]].contains(name) && list.contains(name))
    }
}

fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().unwrap())
}

#[test]
fn a_key_on_any_route_ends_in_a_finding_or_is_listed_as_unseen() {
    if !has_encoders() {
        return;
    }
    let mut random = Rng::with_seed(setting("BACKLOT_TEST_SEED", 1));
    let count = setting("BACKLOT_TEST_TRIPS", 51) as usize;
    let trips: Vec<_> = (0..count).map(|number| Trip::draw(number, &mut random)).collect();
    let project = Project::default();
    project.file("routes.py", include_str!("routes.py"));
    project.file("encoders.py", include_str!("encoders.py"));
    for (number, trip) in trips.iter().enumerate() {
        project.file(format!("trip-{number}.scenario.toml"), trip.scenario());
    }
    let outcome = project.run(&["."]);
    assert_eq!(outcome.scenarios().len(), count, "{outcome}");

    let mut missed = Vec::new();
    for result in outcome.scenarios() {
        let number = result["name"].as_str().unwrap().rsplit('-').next().unwrap();
        let trip = &trips[number.parse::<usize>().unwrap()];
        let findings = result["findings"].as_array().unwrap();
        let has = |kind: &str, check: &str| {
            findings.iter().any(|finding| finding["kind"] == kind && finding["check"] == check)
        };
        let is_reported = trip.checks.split(' ').any(|check| has("credential-leak", check))
            || CLOSED.contains(&trip.encodings[0]) && has("limit", "scan");
        let has_run = findings.iter().all(|finding| finding["kind"] != "step");
        if !(has_run && (is_reported || trip.is_listed_as_unseen())) {
            missed.push(format!("{} {:?}: {}", trip.route, trip.encodings, result["findings"]));
        }
    }
    assert!(missed.is_empty(), "{}", missed.join("\n\n"));
}
