//! Which scripted reply answers which call.

use std::fmt;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{FakeSpec, Key, Observation, Observer, Reply, RequestView, Selector, Times};

/// A list of replies in a `[fake.NAME]` table.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReplyList {
    Replies,
    Side,
    Routes,
    /// The replies of one MCP tool.
    Tool(String),
    /// No list: the demand of `strict` that a stand-in is started.
    Strict,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ReplyId {
    pub list: ReplyList,
    /// From 0.
    pub index: usize,
}

impl ReplyId {
    /// Where the reply is written, below `[fake.NAME]`.
    pub fn path(&self) -> Vec<Key> {
        let mut path = match &self.list {
            ReplyList::Replies => vec!["replies".into()],
            ReplyList::Strict => return vec!["strict".into()],
            ReplyList::Side => vec!["side".into()],
            ReplyList::Routes => vec!["routes".into()],
            ReplyList::Tool(name) => vec!["tools".into(), name.as_str().into(), "replies".into()],
        };
        path.push(self.index.into());
        path
    }
}

impl fmt::Display for ReplyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.index.saturating_add(1);
        match &self.list {
            ReplyList::Replies => write!(f, "reply {number}"),
            ReplyList::Strict => write!(f, "the stand-in"),
            ReplyList::Side => write!(f, "side reply {number}"),
            ReplyList::Routes => write!(f, "route {number}"),
            ReplyList::Tool(name) => write!(f, "reply {number} of tool {name}"),
        }
    }
}

/// A reply that was served less often than the scenario said.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unused {
    pub reply: ReplyId,
    /// A few words of the reply, or a route's method and path.
    pub summary: String,
    pub served: u32,
    pub expected: u32,
}

#[derive(Clone, Debug)]
pub struct Served {
    pub id: ReplyId,
    pub reply: Reply,
}

/// An entry of a list of replies or routes.
pub(crate) trait Entry: Clone {
    /// How often it must be served, and how often it may be.
    fn bounds(&self) -> (u32, Option<u32>);
    fn summary(&self) -> String;
}

impl Entry for Reply {
    fn bounds(&self) -> (u32, Option<u32>) {
        self.times.unwrap_or(Times::Exactly(1)).bounds()
    }

    fn summary(&self) -> String {
        Reply::summary(self)
    }
}

#[derive(Clone, Copy, Default)]
struct Tally {
    served: u32,
    /// Servings that a fault spoiled, which a retry gets again.
    owed: u32,
}

/// A list, with how often each entry was served.
pub(crate) struct Ledger<T> {
    list: ReplyList,
    entries: Vec<(T, Tally)>,
}

impl<T: Entry> Ledger<T> {
    pub(crate) fn new(list: ReplyList, entries: &[T]) -> Self {
        let entries = entries.iter().map(|e| (e.clone(), Tally::default()));
        Self { list, entries: entries.collect() }
    }

    /// The first entry that is wanted and not spent.
    fn find(&self, wanted: impl Fn(&T) -> bool) -> Option<usize> {
        self.entries.iter().position(|(entry, tally)| {
            let (_, most) = entry.bounds();
            (tally.owed > 0 || most.is_none_or(|most| tally.served < most)) && wanted(entry)
        })
    }

    pub(crate) fn take(&mut self, wanted: impl Fn(&T) -> bool) -> Option<(ReplyId, T)> {
        self.take_at(self.find(wanted)?)
    }

    fn peek(&self, wanted: impl Fn(&T) -> bool) -> Option<(ReplyId, T)> {
        let index = self.find(wanted)?;
        Some((self.id(index), self.entries.get(index)?.0.clone()))
    }

    fn take_at(&mut self, index: usize) -> Option<(ReplyId, T)> {
        let id = self.id(index);
        let (entry, tally) = self.entries.get_mut(index)?;
        match tally.owed.checked_sub(1) {
            Some(owed) => tally.owed = owed,
            None => tally.served = tally.served.saturating_add(1),
        }
        Some((id, entry.clone()))
    }

    pub(crate) fn has(&self, wanted: impl Fn(&T) -> bool) -> bool {
        self.entries.iter().any(|(entry, _)| wanted(entry))
    }

    pub(crate) fn serve_again(&mut self, id: &ReplyId) {
        if let Some((_, tally)) = self.entries.get_mut(id.index).filter(|_| id.list == self.list) {
            tally.owed = tally.owed.saturating_add(1);
        }
    }

    /// Each entry keeps its tally, and further ones start unserved.
    pub(crate) fn rebind(&mut self, entries: &[T]) {
        let tallies = self.entries.iter().map(|(_, tally)| *tally);
        let tallies = tallies.chain(std::iter::repeat(Tally::default()));
        self.entries = entries.iter().cloned().zip(tallies).collect();
    }

    pub(crate) fn unused(&self) -> Vec<Unused> {
        let short = |(index, (entry, tally)): (usize, &(T, Tally))| {
            let (expected, _) = entry.bounds();
            (tally.served < expected).then(|| Unused {
                reply: self.id(index),
                summary: entry.summary(),
                served: tally.served,
                expected,
            })
        };
        self.entries.iter().enumerate().filter_map(short).collect()
    }

    fn id(&self, index: usize) -> ReplyId {
        let list = self.list.clone();
        ReplyId { list, index }
    }
}

/// The `replies` and `side` lists of a fake, or the replies of one MCP tool.
pub struct Script {
    replies: Mutex<Ledger<Reply>>,
    side: Mutex<Ledger<Reply>>,
    observer: Observer,
}

impl Script {
    pub fn new(spec: &FakeSpec, observer: Observer) -> Self {
        Self {
            replies: Mutex::new(Ledger::new(ReplyList::Replies, &spec.replies)),
            side: Mutex::new(Ledger::new(ReplyList::Side, &repeatable(&spec.side))),
            observer,
        }
    }

    pub fn for_tool(name: &str, replies: &[Reply], observer: Observer) -> Self {
        Self {
            replies: Mutex::new(Ledger::new(ReplyList::Tool(name.into()), replies)),
            side: Mutex::new(Ledger::new(ReplyList::Side, &[])),
            observer,
        }
    }

    /// Whether a side reply would answer this call. Uses nothing up.
    pub fn is_side(&self, view: &RequestView) -> bool {
        self.side.lock().find(selects(view)).is_some()
    }

    /// Uses up the reply for this call: a side reply, else one whose `when` matches, else the next
    /// in order. Reports `Served`, or `Unscripted` when there is none.
    pub fn take(&self, view: &RequestView) -> Option<Served> {
        let side = self.side.lock().take(selects(view));
        let taken = side.or_else(|| {
            let mut replies = self.replies.lock();
            let selected = replies.take(selects(view));
            selected.or_else(|| replies.take(|reply| reply.when.is_none()))
        });
        (self.observer)(match &taken {
            Some((id, _)) => Observation::Served { reply: id.clone() },
            None => Observation::Unscripted {
                subject: view.subject(),
                message: self.why_unscripted(view),
            },
        });
        let (id, reply) = taken?;
        match reply.computed.clone().map_or(Ok(reply), |compute| compute.0(view)) {
            Ok(reply) => Some(Served { id, reply }),
            Err(problem) => {
                let message = format!("the function for {id} failed: {problem}");
                (self.observer)(Observation::Unscripted { subject: view.subject(), message });
                None
            }
        }
    }

    /// The entry of `replies` that would answer this call. Uses nothing up.
    pub(crate) fn peek(&self, view: &RequestView) -> Option<Served> {
        if self.is_side(view) {
            return None;
        }
        let replies = self.replies.lock();
        let next = || replies.peek(|reply| reply.when.is_none());
        replies.peek(selects(view)).or_else(next).map(|(id, reply)| Served { id, reply })
    }

    /// Uses up a reply that [`Self::peek`] gave, unless it is spent by now.
    pub(crate) fn take_peeked(&self, id: &ReplyId) -> Option<Served> {
        let mut replies = self.replies.lock();
        let is_open = replies.entries.get(id.index).is_some_and(|(reply, tally)| {
            tally.owed > 0 || reply.bounds().1.is_none_or(|most| tally.served < most)
        });
        let (id, reply) = is_open.then(|| replies.take_at(id.index))??;
        drop(replies);
        (self.observer)(Observation::Served { reply: id.clone() });
        Some(Served { id, reply })
    }

    /// Ignores an id of another script.
    pub fn serve_again(&self, id: &ReplyId) {
        self.replies.lock().serve_again(id);
        self.side.lock().serve_again(id);
    }

    pub fn rebind(&self, spec: &FakeSpec) {
        let mut replies = self.replies.lock();
        let entries = match &replies.list {
            ReplyList::Tool(name) => spec.mcp.tools.get(name).map(|tool| &tool.replies),
            _ => Some(&spec.replies),
        };
        replies.rebind(entries.map_or(&[], Vec::as_slice));
        drop(replies);
        self.side.lock().rebind(&repeatable(&spec.side));
    }

    /// Side replies are optional, so they are never listed.
    pub fn unused(&self) -> Vec<Unused> {
        self.replies.lock().unused()
    }

    fn why_unscripted(&self, view: &RequestView) -> String {
        let replies = self.replies.lock();
        let waiting = replies.find(|_| true).and_then(|index| {
            let (reply, _) = replies.entries.get(index)?;
            Some((replies.id(index), reply.when.as_ref()?.check(view).err()?))
        });
        match waiting {
            Some((id, mismatch)) => {
                format!("no reply fits this call: {id} expects {}", mismatch.expected)
            }
            None if replies.entries.is_empty() => "this call has no reply in `replies`".into(),
            None => "this call came after the last reply".into(),
        }
    }
}

fn selects(view: &RequestView) -> impl Fn(&Reply) -> bool {
    |reply| {
        let matches = |when: &Selector| when.matches(view);
        reply.when.as_ref().is_some_and(matches)
    }
}

fn repeatable(side: &[Reply]) -> Vec<Reply> {
    let repeat = |reply: &Reply| Reply { times: reply.times.or(Some(Times::Any)), ..reply.clone() };
    side.iter().map(repeat).collect()
}
