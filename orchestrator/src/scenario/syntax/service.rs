//! `[service.NAME]`: a `start` step that comes before all others, and that `use` merges by name.

use super::step::VERBS;
use crate::scenario::problem::Flaw;
use crate::scenario::tree::{Node, Value};

/// Puts the services at the head of `root`'s list of steps, each under its name. From then on an
/// index means the same in the tree, in the plan and in the journal.
pub(in crate::scenario) fn list_as_steps(root: &mut Node) -> Result<(), Flaw> {
    let Some(services) = root.get("service") else {
        return Ok(());
    };
    if !matches!(services.value, Value::Table(_)) {
        return Err(not_a_service(services));
    }
    let steps = services.entries().map(|(name, service)| as_step(name, service));
    let steps = steps.collect::<Result<Vec<_>, _>>()?;
    let no_steps = services.with(Value::List(Vec::new()));
    let written = root.table_mut().map(|root| root.entry("step".to_owned()).or_insert(no_steps));
    // Any other value is refused when it is lowered.
    if let Some(Node { value: Value::List(written), .. }) = written {
        written.splice(..0, steps);
    }
    Ok(())
}

/// The keys of `start`, which are all that a service takes.
pub(super) fn keys() -> Vec<&'static str> {
    let start = VERBS.iter().filter(|(verb, _)| *verb == "start");
    start.flat_map(|(verb, keys)| [vec![*verb], keys.concat()]).flatten().collect()
}

fn as_step(name: &str, service: &Node) -> Result<Node, Flaw> {
    let mut step = service.clone();
    let name = Node { span: service.key, ..service.with(Value::Text(name.to_owned())) };
    step.table_mut().ok_or_else(|| not_a_service(service))?.insert("name".to_owned(), name);
    let keys = keys();
    if let Some((key, node)) = service.entries().find(|(key, _)| !keys.contains(key)) {
        let flaw = Flaw::new(format!("a service has no `{key}`")).at(node.key);
        return Err(flaw.help(format!("it takes {}", super::one_of(keys))));
    }
    service.needed(service.get("start"), "start", "service")?;
    Ok(step)
}

fn not_a_service(node: &Node) -> Flaw {
    node.flaw("a service is a table with a name")
        .help("write `[service.NAME]`, and `start` below it")
}
