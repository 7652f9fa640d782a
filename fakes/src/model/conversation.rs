//! A model request in no vendor's format, with as much detail as the rules need.

use std::collections::HashSet;

use serde_json::Value;

#[derive(Debug, Default)]
pub(crate) struct Conversation {
    pub model: String,
    pub stream: bool,
    pub turns: Vec<Turn>,
    pub tools: Vec<Tool>,
}

/// One message of the request.
#[derive(Debug)]
pub(crate) struct Turn {
    /// Its position in the request's list.
    pub index: usize,
    pub role: Role,
    pub parts: Vec<Part>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    System,
    User,
    Assistant,
    Tool,
}

#[derive(Debug)]
pub(crate) enum Part {
    Text(String),
    Reasoning {
        text: String,
        signature: Option<String>,
    },
    Call {
        id: String,
        name: String,
        signature: Option<String>,
    },
    Result {
        id: String,
    },
    /// A further result for a call whose first result said that it was still running.
    Progress,
    /// An image, a document, or a kind that is newer than this fake.
    Other,
}

/// A tool that the client declared.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tool {
    /// Its position in the request's list.
    pub index: usize,
    pub name: String,
    pub namespace: Option<String>,
    pub schema: Value,
    pub is_strict: bool,
    /// It takes free text, and not JSON arguments.
    pub is_custom: bool,
    /// It finds the tools that the client has not declared yet.
    pub is_search: bool,
}

/// Where a part is in the request.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    pub turn: usize,
    pub part: usize,
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "messages.{}.content.{}", self.turn, self.part)
    }
}

impl Part {
    pub fn call_id(&self) -> Option<&str> {
        match self {
            Self::Call { id, .. } => Some(id),
            _ => None,
        }
    }

    pub fn result_id(&self) -> Option<&str> {
        match self {
            Self::Result { id } => Some(id),
            _ => None,
        }
    }
}

impl Turn {
    /// The parts of several turns, each with its place.
    pub fn parts_of(turns: &[Self]) -> impl Iterator<Item = (Place, &Part)> {
        turns.iter().flat_map(|turn| {
            let place = |part| Place { turn: turn.index, part };
            (0..).map(place).zip(&turn.parts)
        })
    }

    pub fn call_ids(turns: &[Self]) -> impl Iterator<Item = &str> {
        Self::parts_of(turns).filter_map(|(_, part)| part.call_id())
    }

    pub fn result_ids(turns: &[Self]) -> impl Iterator<Item = &str> {
        Self::parts_of(turns).filter_map(|(_, part)| part.result_id())
    }
}

impl Conversation {
    pub fn parts(&self) -> impl Iterator<Item = (Place, &Part)> {
        Turn::parts_of(&self.turns)
    }

    /// The turns in groups that the vendor takes as one: neighbours whose role `merges`.
    pub fn groups(&self, merges: impl Fn(Role) -> bool) -> Vec<&[Turn]> {
        let together = |a: &Turn, b: &Turn| a.role == b.role && merges(a.role);
        self.turns.chunk_by(together).collect()
    }

    /// The first text that is empty or all white space.
    pub fn blank_text(&self) -> Option<(Place, &str)> {
        self.parts().find_map(|(place, part)| match part {
            Part::Text(text) if text.trim().is_empty() => Some((place, text.as_str())),
            _ => None,
        })
    }

    pub fn opens_with_assistant(&self) -> bool {
        let mut spoken = self.turns.iter().filter(|turn| turn.role != Role::System);
        spoken.next().is_some_and(|turn| turn.role == Role::Assistant)
    }

    pub fn repeats_a_role(&self) -> bool {
        self.groups(|_| true).len() < self.turns.len()
    }

    /// The first tool whose name has more than `longest` characters, or one that is neither a
    /// letter, a digit nor in `punctuation`.
    pub fn misnamed_tool(&self, longest: usize, punctuation: &str) -> Option<&Tool> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
        self.tools.iter().find(|tool| {
            !(1..=longest).contains(&tool.name.len()) || !tool.name.chars().all(is_allowed)
        })
    }
}

/// The first group with calls that the next group does not answer: the index of its last turn,
/// and the ids of those calls.
pub(crate) fn unanswered<'a>(groups: &[&'a [Turn]]) -> Option<(usize, Vec<&'a str>)> {
    groups.iter().enumerate().find_map(|(at, group)| {
        let next = groups.get(at + 1).copied().unwrap_or_default();
        let answered: HashSet<_> = Turn::result_ids(next).collect();
        let open: Vec<_> = Turn::call_ids(group).filter(|id| !answered.contains(id)).collect();
        let last = group.last().filter(|_| !open.is_empty())?;
        Some((last.index, open))
    })
}

/// The first result whose call is not in the group before its own.
pub(crate) fn orphan<'a>(groups: &[&'a [Turn]]) -> Option<(Place, &'a str)> {
    let before = std::iter::once(&[][..]).chain(groups.iter().copied());
    before.zip(groups).find_map(|(before, group)| {
        let called: HashSet<_> = Turn::call_ids(before).collect();
        Turn::parts_of(group).find_map(|(place, part)| {
            Some((place, part.result_id().filter(|id| !called.contains(id))?))
        })
    })
}
