//! The `requests` check.

use backlot_fakes::{Class, RequestView, Selector};

use super::log::{self, Entry, Log};
use crate::model::{RequestsCheck, Unmet, spoken};

/// How many requests a failure lists.
const LISTED: usize = 10;

/// With `with_requests`, gives the selected requests, for `capture`.
pub(super) fn requests(
    log: &Log,
    check: &RequestsCheck,
    with_requests: bool,
) -> Result<Vec<RequestView>, Unmet> {
    let too_many =
        || Unmet::new("requests", format!("at most {} requests to check", log::ENTRIES), "more");
    let all = log.requests(&check.fake, check.during.as_deref()).ok_or_else(too_many)?;
    let mut matching = Vec::new();
    for entry in &all {
        if is_selected(entry, check.when.as_ref())? {
            matching.push(entry);
        }
    }
    let numbered = matching.iter().copied().zip(1..);
    let chosen: Vec<_> = match check.nth {
        Some(nth) => {
            numbered.filter(|(_, number)| Some(*number) == position(nth, matching.len())).collect()
        }
        None => numbered.collect(),
    };

    check_count(check, chosen.len(), &matching, &all)?;
    check_lists(check, &chosen)?;
    check_gaps(check, &chosen)?;
    for &(entry, number) in &chosen {
        check_same_body(check, entry, number, &matching)?;
        check_matchers(check, entry, number)?;
    }
    let wanted = chosen.iter().filter(|_| with_requests);
    wanted.map(|(entry, _)| entry.whole().ok_or_else(|| dropped("capture"))).collect()
}

fn is_selected(entry: &Entry, when: Option<&Selector>) -> Result<bool, Unmet> {
    let Some(when) = when else {
        return Ok(entry.class == Class::Model);
    };
    let head = head(entry, "when")?;
    let fits_head = Selector { body: None, ..when.clone() }.matches(head);
    if when.body.is_none() || !fits_head {
        return Ok(fits_head);
    }
    Ok(when.matches(&readable(entry, "when")?))
}

/// From 1.
fn position(nth: i64, count: usize) -> Option<usize> {
    let distance = usize::try_from(nth.unsigned_abs()).ok()?;
    let position = if nth < 0 { (count + 1).checked_sub(distance)? } else { distance };
    (1..=count).contains(&position).then_some(position)
}

fn check_count(
    check: &RequestsCheck,
    count: usize,
    matching: &[&Entry],
    all: &[Entry],
) -> Result<(), Unmet> {
    let (key, expected) = match (check.count, check.nth) {
        (Some(wanted), _) if wanted.accepts(count) => return Ok(()),
        (Some(wanted), _) => ("count", wanted.to_string()),
        (None, _) if count > 0 => return Ok(()),
        (None, Some(nth)) => ("nth", format!("at least {}", nth.unsigned_abs())),
        (None, None) => ("requests", "at least 1".to_owned()),
    };
    let found = if key == "nth" { matching.len() } else { count };
    let mut notes = String::new();
    if !all.is_empty() {
        notes += &format!("{found}, of {} that `{}` got:", all.len(), check.fake);
    }
    for entry in all.iter().take(LISTED) {
        notes += &format!("\n{}{}", describe(entry), why_not(entry, check.when.as_ref()));
    }
    Err(Unmet::new(key, expected, found).noting(notes))
}

fn describe(entry: &Entry) -> String {
    let request = entry.view.as_ref().map(|view| format!("{} {}", view.method, view.path));
    let status = entry.status.map_or("no reply".to_owned(), |status| status.to_string());
    format!("{} -> {status}", request.as_deref().unwrap_or("(dropped)").trim_end())
}

fn why_not(entry: &Entry, when: Option<&Selector>) -> String {
    match (when, entry.whole()) {
        (Some(when), Some(view)) => when.check(&view).err().map_or_else(String::new, |mismatch| {
            format!(" (`when` expected {})", mismatch.expected)
        }),
        (None, _) if entry.class != Class::Model => " (not a model call)".to_owned(),
        _ => String::new(),
    }
}

fn check_lists(check: &RequestsCheck, chosen: &[(&Entry, usize)]) -> Result<(), Unmet> {
    if let Some(wanted) = &check.statuses {
        let status =
            |(entry, _): &(&Entry, _)| entry.status.map_or("no reply".into(), |it| it.to_string());
        let wanted: Vec<_> = wanted.iter().map(ToString::to_string).collect();
        same_list("statuses", &wanted, &chosen.iter().map(status).collect::<Vec<_>>())?;
    }
    if let Some(wanted) = &check.methods {
        let method = |(entry, _): &(&Entry, _)| Ok(head(entry, "methods")?.method.clone());
        let methods = chosen.iter().map(method).collect::<Result<Vec<_>, _>>()?;
        same_list("methods", wanted, &methods)?;
    }
    Ok(())
}

fn check_gaps(check: &RequestsCheck, chosen: &[(&Entry, usize)]) -> Result<(), Unmet> {
    let Some(wanted) = check.gaps else {
        return Ok(());
    };
    if chosen.len() < 2 {
        return Err(Unmet::new("gaps", "at least 2 requests", chosen.len()));
    }
    let pairs = chosen.iter().zip(&chosen[1..]);
    let gaps = pairs.map(|((first, _), (next, _))| next.arrived.saturating_sub(first.arrived));
    let Some((gap, number)) = gaps.clone().zip(1..).find(|(gap, _)| !wanted.accepts(*gap)) else {
        return Ok(());
    };
    let first_gaps: Vec<_> = gaps.take(LISTED).map(spoken).collect();
    let actual = format!("{} between requests {number} and {}", spoken(gap), number + 1);
    Err(Unmet::new("gaps", wanted, actual).noting(format!("gaps: {}", first_gaps.join(", "))))
}

fn same_list(key: &'static str, wanted: &[String], actual: &[String]) -> Result<(), Unmet> {
    let show = |list: &[String]| {
        let more = if list.len() > LISTED * 10 { ", …" } else { "" };
        format!("[{}{more}]", list[..list.len().min(LISTED * 10)].join(", "))
    };
    let same = |(wanted, actual): (&String, &String)| wanted.eq_ignore_ascii_case(actual);
    match wanted.len() == actual.len() && wanted.iter().zip(actual).all(same) {
        true => Ok(()),
        false => Err(Unmet::new(key, show(wanted), show(actual))),
    }
}

fn check_same_body(
    check: &RequestsCheck,
    entry: &Entry,
    number: usize,
    matching: &[&Entry],
) -> Result<(), Unmet> {
    const KEY: &str = "same_body_as";
    let Some(nth) = check.same_body_as else {
        return Ok(());
    };
    let missing =
        || Unmet::new(KEY, format!("at least {} requests", nth.unsigned_abs()), matching.len());
    let other = position(nth, matching.len()).ok_or_else(missing)?;
    if matching.len() == 1 {
        return Err(Unmet::new(KEY, "another request to compare with", "only one"));
    }
    if check.nth.is_some() && other == number {
        let actual = format!("`nth` and `same_body_as` are both request {number}");
        return Err(Unmet::new(KEY, "another request to compare with", actual));
    }
    let reference = matching[other - 1];
    if entry.body_fingerprint() == reference.body_fingerprint() {
        return Ok(());
    }
    let bodies = reference.whole().zip(entry.whole());
    let bodies = bodies.map(|(that, this)| Box::new([that.body().clone(), this.body().clone()]));
    let difference = bodies.as_deref().map(|[that, this]| {
        let same = this.iter().zip(that).take_while(|(a, b)| a == b).count();
        format!(" from byte {} on ({} bytes against {})", same + 1, this.len(), that.len())
    });
    let actual = format!("request {number} differs{}", difference.unwrap_or_default());
    Err(Unmet {
        compared: bodies,
        ..Unmet::new(KEY, format!("the body of request {other}"), actual)
    })
}

fn check_matchers(check: &RequestsCheck, entry: &Entry, number: usize) -> Result<(), Unmet> {
    let explain = |key| {
        move |mismatch| {
            let unmet = Unmet::mismatch(key, mismatch);
            Unmet { expected: format!("{} (request {number})", unmet.expected), ..unmet }
        }
    };
    if let Some(path) = &check.path {
        head(entry, "path")?.check_target(path).map_err(explain("path"))?;
    }
    if let Some(headers) = &check.headers {
        head(entry, "headers")?.check_headers(headers).map_err(explain("headers"))?;
    }
    if let Some(body) = &check.body {
        readable(entry, "body")?.check_body(body).map_err(explain("body"))?;
    }
    Ok(())
}

fn head<'a>(entry: &'a Entry, key: &'static str) -> Result<&'a RequestView, Unmet> {
    entry.view.as_deref().ok_or_else(|| dropped(key))
}

/// Text is not looked for in a body that is still compressed, where `lacks` would always hold.
fn readable(entry: &Entry, key: &'static str) -> Result<RequestView, Unmet> {
    match &entry.body_error {
        Some(error) => Err(Unmet::new(key, "a body that can be read", error)),
        None => entry.whole().ok_or_else(|| dropped(key)),
    }
}

/// A check that cannot see a request must not pass.
fn dropped(key: &'static str) -> Unmet {
    let (bodies, heads) = (log::BODY_BYTES >> 20, log::HEAD_BYTES >> 20);
    let actual = format!(
        "it was dropped: the newest {bodies} MiB of bodies and {heads} MiB of headers are kept. \
         Check sooner, or narrow the check with `during` or `nth`"
    );
    Unmet::new(key, "a request that is still kept", actual)
}
